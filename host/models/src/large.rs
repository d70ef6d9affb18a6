//! Keeps the work on a very large request or event from holding up other sessions.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Less JSON than this is parsed or written in a few milliseconds.
const LARGE_BYTES: usize = 1 << 20;

/// Runs `work`, whose time grows with `bytes`. If that is large, the thread's other tasks first move to another thread.
///
/// `spawn_blocking` would not do, since the work borrows the request and the caller's sink. A runtime with a single
/// thread has nowhere to move its tasks.
pub(crate) fn run_aside_if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let can_move_tasks =
        || Handle::try_current().is_ok_and(|tokio| tokio.runtime_flavor() == RuntimeFlavor::MultiThread);
    if bytes >= LARGE_BYTES && can_move_tasks() { tokio::task::block_in_place(work) } else { work() }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::time::Duration;

    use creel_core::config::{Api, Config};
    use creel_core::{Content, Home, Message, Part, Reply, Sender, ToolCall, ToolOutput};
    use serde_json::json;

    use super::*;
    use crate::{Assembler, Model, Request, discovery, wire};

    /// Whether another task gets to run, on a runtime with one worker, while a task repeats `work` and never awaits.
    fn lets_another_task_run(mut work: impl FnMut() + Send + 'static) -> bool {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        let busy = runtime.spawn(async move {
            let other = tokio::spawn(async {});
            for _ in 0..500 {
                work();
                if other.is_finished() {
                    return true;
                }
            }
            false
        });
        runtime.block_on(busy).unwrap()
    }

    fn large_text() -> String {
        "x".repeat(LARGE_BYTES)
    }

    #[test]
    fn other_tasks_run_while_a_large_event_is_read() {
        let event = json!({ "choices": [{ "delta": { "content": large_text() } }] }).to_string();
        assert!(lets_another_task_run(move || {
            Assembler::new(Api::Chat, false).push(&event, &mut |_| {}).unwrap();
        }));
    }

    #[test]
    fn other_tasks_run_while_a_large_listing_is_parsed() {
        let body = json!([large_text()]).to_string();
        assert!(lets_another_task_run(move || {
            discovery::parse_answer("http://127.0.0.1", body.as_bytes()).unwrap();
        }));
    }

    #[test]
    fn other_tasks_run_while_a_large_request_is_written() {
        let reply =
            |part| Message::Assistant(Reply { model: "ollama/a".into(), parts: vec![part], ..Reply::default() });
        let picture = Content::Image { data: large_text(), mime_type: "image/png".into() };
        for (kind, message) in [
            ("message", Message::user(large_text())),
            ("picture", Message::User { text: String::new(), sender: Sender::Requester, images: vec![picture] }),
            (
                "result",
                Message::Tool { call_id: "a".into(), name: "read".into(), output: ToolOutput::text(large_text()) },
            ),
            ("reply", reply(Part::Text(large_text()))),
            (
                "call",
                reply(Part::Call(ToolCall {
                    arguments: json!({ "a": large_text() }).to_string(),
                    ..ToolCall::default()
                })),
            ),
            ("reasoning", reply(Part::Opaque(json!({ "reasoning_details": [{ "text": large_text() }] })))),
        ] {
            let config = Config::parse(Home::new("/h".into(), "/h".into()), Path::new("/h/creel.json5"), "").unwrap();
            let write = move || {
                let request = Request {
                    system: "",
                    system_end: "",
                    messages: &[&message],
                    tools: &[],
                    thinking: None,
                    idle_timeout: Duration::MAX,
                };
                wire::encode(&Model::find(&config, "ollama/a").unwrap(), &request).unwrap();
            };
            assert!(lets_another_task_run(write), "{kind}");
        }
    }

    #[test]
    fn small_work_keeps_its_thread() {
        assert!(!lets_another_task_run(|| run_aside_if_large(LARGE_BYTES - 1, std::thread::yield_now)));
    }

    #[tokio::test]
    async fn large_work_is_done_on_a_runtime_with_a_single_thread_too() {
        assert_eq!(run_aside_if_large(LARGE_BYTES, || "done"), "done");
    }
}
