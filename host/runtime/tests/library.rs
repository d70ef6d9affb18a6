//! What an embedding program can rely on. These tests use only the documented API.

#![allow(clippy::unwrap_used, reason = "a failure of a helper should stop the test")]

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use creel_runtime::{
    Error, Event, HostCall, HostTool, Model, ModelError, ModelReply, ModelRequest, Options, Request, Response, Role,
    Runtime, Status, ToolOutput, ToolSpec, Usage,
};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Barrier, Notify};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

type Answer = Result<ModelReply, ModelError>;

struct Scripted<F>(F);

impl<F: Fn(&ModelRequest<'_>) -> Answer + Send + Sync + 'static> Model for Scripted<F> {
    async fn reply(&self, request: ModelRequest<'_>) -> Answer {
        (self.0)(&request)
    }
}

/// A model that makes `calls`, and then answers with their results.
fn calling(calls: Vec<(&'static str, Value)>) -> impl Model {
    Scripted(move |request: &ModelRequest<'_>| {
        let results = request.messages.iter().filter(|message| message.role == Role::Tool);
        let results: Vec<&str> = results.map(|result| result.text.as_str()).collect();
        if results.is_empty() {
            return Ok(calls.iter().fold(ModelReply::text(""), |reply, (tool, with)| reply.call(*tool, with.clone())));
        }
        Ok(ModelReply::text(results.join("|")))
    })
}

struct Tool {
    name: &'static str,
    is_read_only: bool,
    run: Box<dyn Fn(HostCall) -> BoxFuture<'static, ToolOutput> + Send + Sync>,
}

fn tool<F: Future<Output = ToolOutput> + Send + 'static>(
    name: &'static str,
    is_read_only: bool,
    run: impl Fn(HostCall) -> F + Send + Sync + 'static,
) -> Tool {
    Tool { name, is_read_only, run: Box::new(move |call| run(call).boxed()) }
}

impl HostTool for Tool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.name, "", json!({ "type": "object", "properties": { "n": { "type": "integer" } } }))
    }

    fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    async fn call(&self, call: HostCall) -> ToolOutput {
        (self.run)(call).await
    }
}

fn echo(name: &'static str) -> Tool {
    tool(name, false, |call| async move { ToolOutput::text(call.arguments.to_string()) })
}

struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// `model` is the default, as `own/model`.
    fn options(&self, mut config: Value, model: impl Model) -> Options {
        config["agents"]["defaults"]["model"] = "own/model".into();
        Options::default().home(self.0.path()).config_value(config).model("own/model", model)
    }

    fn audit_log(&self) -> String {
        let files = self.0.path().join("audit").read_dir().unwrap();
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect()
    }
}

async fn run(options: Options) -> Response {
    Runtime::open(options).unwrap().run(Request::new("go")).await.unwrap()
}

fn numbered(tool: &'static str, numbers: std::ops::Range<u32>) -> Vec<(&'static str, Value)> {
    numbers.map(|n| (tool, json!({ "n": n }))).collect()
}

#[tokio::test]
async fn read_only_calls_run_at_once_and_their_results_keep_their_order() {
    let (all_running, last_is_done) = (Arc::new(Barrier::new(3)), Arc::new(Notify::new()));
    let look = tool("look", true, move |call| {
        let (all_running, last_is_done) = (all_running.clone(), last_is_done.clone());
        async move {
            all_running.wait().await;
            match call.arguments["n"].as_u64() {
                Some(0) => last_is_done.notified().await,
                Some(2) => last_is_done.notify_one(),
                _ => {}
            }
            ToolOutput::text(call.arguments["n"].to_string())
        }
    });
    let (home, config) = (Home::new(), json!({ "agents": { "defaults": { "timeoutSeconds": 20 } } }));
    assert_eq!(run(home.options(config, calling(numbered("look", 0..3))).tool(look)).await.reply, "0|1|2");
}

#[tokio::test]
async fn a_call_that_may_write_runs_alone_and_at_most_sixteen_others_run_at_once() {
    let running = Arc::new(AtomicUsize::new(0));
    let counting = |name, is_read_only| {
        let running = running.clone();
        tool(name, is_read_only, move |_| {
            let running = running.clone();
            async move {
                let place = running.fetch_add(1, SeqCst) + 1;
                tokio::task::yield_now().await;
                running.fetch_sub(1, SeqCst);
                ToolOutput::text(place.to_string())
            }
        })
    };
    let calls = [numbered("look", 0..2), numbered("change", 0..2), numbered("look", 0..17)].concat();
    let home = Home::new();
    let options = home.options(json!({}), calling(calls)).tool(counting("look", true)).tool(counting("change", false));
    assert_eq!(run(options).await.reply, "1|2|1|1|1|2|3|4|5|6|7|8|9|10|11|12|13|14|15|16|1");
}

#[tokio::test]
async fn a_host_tool_passes_the_gate() {
    let secret = json!({ "value": "hunter2-hunter2", "sendTo": "https://a.example", "header": "Key" });
    let config = json!({ "tools": { "deny": ["denied"] }, "secrets": { "key": secret } });
    let leaky = tool("leaky", false, |_| async { ToolOutput::text("it is hunter2-hunter2") });
    let deep = tool("deep", false, |_| async { ToolOutput::json((0..70).fold(json!(0), |inner, _| json!([inner]))) });
    let calls =
        vec![("denied", json!({})), ("echo", json!({ "n": "many" })), ("leaky", json!({})), ("deep", json!({}))];
    let home = Home::new();
    let options = home.options(config, calling(calls)).tool(echo("denied")).tool(echo("echo")).tool(leaky).tool(deep);
    let reply = run(options).await.reply;
    let results: Vec<&str> = reply.split('|').collect();
    assert!(results[0].starts_with("refused: tool denied"), "{reply}");
    assert!(results[1].starts_with("echo was not run"), "{reply}");
    assert!(results[2].starts_with("it is ") && !reply.contains("hunter2"), "{reply}");
    assert_eq!(results[3], "the tool deep returned a malformed result: its data nests more than 64 deep");
    assert!(home.audit_log().contains(r#""tool":"leaky","arguments":"{}","outcome":"ok""#));
}

#[tokio::test]
async fn a_caller_reaches_a_host_tool_but_not_as_a_sandboxed_one() {
    let home = Home::new();
    let runtime = Runtime::open(home.options(json!({}), calling(Vec::new())).tool(echo("echo"))).unwrap();
    let caller = runtime.caller(None).unwrap();
    assert_eq!(caller.call("echo", r#"{"n": "1"}"#).await, ToolOutput::text(r#"{"n":1}"#));
    assert_eq!(caller.call_sandboxed("echo", "{}").await, ToolOutput::error("only sandboxed tools can be called here"));
}

#[tokio::test]
async fn what_cannot_be_added_is_refused_at_once() {
    let home = Home::new();
    let options = || home.options(json!({}), calling(Vec::new()));
    let error_of = |options| Runtime::open(options).err().unwrap().to_string();
    for name in ["read", "Sessions_Spawn", "files", "bash"] {
        let expected = format!("the tool `{name}` cannot be added: another tool has that name");
        assert_eq!(error_of(options().tool(echo(name))), expected);
    }
    assert!(error_of(options().tool(echo("two words"))).contains("is not a usable name"));
    assert!(error_of(options().model("wasm/survey", calling(Vec::new()))).contains("provider/id"));
    assert!(error_of(options().model("own/model", calling(Vec::new()))).contains("another model has that name"));
    let misspelt = Runtime::open(home.options(json!({ "tools": { "dney": [] } }), calling(Vec::new()))).err().unwrap();
    assert!(matches!(&misspelt, Error::Config(why) if why.starts_with("the config value: ") && why.contains("dney")));
}

#[tokio::test]
async fn a_config_value_is_not_replaced_by_a_file() {
    let home = Home::new();
    let config = json!({ "tools": { "deny": ["echo"] } });
    let runtime = Runtime::open(home.options(config, calling(Vec::new())).tool(echo("echo"))).unwrap();
    std::fs::write(home.0.path().join("creel.json5"), "{}").unwrap();
    assert!(runtime.caller(None).unwrap().call("echo", "{}").await.was_refused);
}

#[tokio::test]
async fn a_stream_has_every_event_of_its_own_tree_and_none_of_anothers() {
    let model = Scripted(|request: &ModelRequest<'_>| {
        Ok(match request.messages.last().unwrap().text.as_str() {
            "delegate" => ModelReply::text("")
                .call("sessions_spawn", json!({ "task": "child" }))
                .call("sessions_yield", json!({})),
            text if text.starts_with("[Subagent result]") => ModelReply::text("all done"),
            text => ModelReply::text(format!("{text} done")),
        })
    });
    let home = Home::new();
    let runtime = Runtime::open(home.options(json!({}), model)).unwrap();
    let mut stream = runtime.stream(Request::new("delegate")).await.unwrap();
    runtime.run(Request::new("other").session("other")).await.unwrap();
    let mut texts = Vec::new();
    while let Some(event) = stream.next().await {
        if let Event::Text { text, .. } = event {
            texts.push(text);
        }
    }
    assert_eq!(texts, ["child done", "all done"]);
    let response = stream.finish().await.unwrap();
    let child = runtime.transcript(&response.subagent_results[0].session_key).await.unwrap();
    let said: Vec<_> = child.iter().map(|entry| (entry.message.role, entry.message.text.as_str())).collect();
    assert_eq!(said, [(Role::User, "child"), (Role::Assistant, "child done")]);
    assert!(matches!(runtime.transcript("nobody").await, Err(Error::Unknown(_))));
}

#[tokio::test]
async fn a_models_failure_or_panic_fails_its_turn_and_the_session_takes_the_next_message() {
    let attempts = AtomicUsize::new(0);
    let model = Scripted(move |request: &ModelRequest<'_>| match request.messages.last().unwrap().text.as_str() {
        "fail" => Err(ModelError::Failed("out of ink".into())),
        "panic" => panic!("index 1 is out of range"),
        "lie" => Ok(ModelReply::text("free").usage(Usage { input: 1, output: 1, usd: -1.0 })),
        _ if attempts.fetch_add(1, SeqCst) == 0 => Err(ModelError::Unavailable("warming up".into())),
        _ => Ok(ModelReply::text("hello")),
    });
    let home = Home::new();
    let runtime = Runtime::open(home.options(json!({}), model)).unwrap();
    for (message, status, error) in [
        ("fail", Status::Failed, Some("own/model: out of ink")),
        ("panic", Status::Failed, Some("creel met a bug of its own: index 1 is out of range")),
        ("lie", Status::Failed, Some("own/model: its usage is impossible: 1 tokens in, 1 out, $-1")),
        ("greet", Status::Completed, None),
    ] {
        let response = runtime.run(Request::new(message)).await.unwrap();
        assert_eq!((response.status, response.error.as_deref()), (status, error));
    }
}

#[tokio::test]
async fn a_budget_in_dollars_refuses_a_model_that_reports_no_cost() {
    let config = json!({ "agents": { "defaults": { "budget": { "usd": 1 } } } });
    let home = Home::new();
    let response = run(home.options(config, calling(Vec::new()))).await;
    assert!(response.error.unwrap().starts_with("budget.usd cannot be enforced"));
}

#[tokio::test]
async fn a_stream_that_is_left_half_opened_holds_up_no_other_request() {
    let home = Home::new();
    let runtime =
        Runtime::open(home.options(json!({}), Scripted(|_: &ModelRequest<'_>| Ok(ModelReply::text("hi"))))).unwrap();
    let mut half_opened = Box::pin(runtime.stream(Request::new("first").session("first")));
    let _ = futures::poll!(&mut half_opened);
    assert_eq!(runtime.run(Request::new("second")).await.unwrap().reply, "hi");
}

#[tokio::test]
async fn a_stream_is_told_of_a_turn_that_panics() {
    let home = Home::new();
    let runtime = Runtime::open(home.options(json!({}), Scripted(|_: &ModelRequest<'_>| panic!("oh")))).unwrap();
    let event = runtime.stream(Request::new("go")).await.unwrap().next().await;
    assert!(matches!(event, Some(Event::Reply { error: Some(error), .. }) if error.ends_with("its own: oh")));
}

/// On one thread, the stop runs while the turn waits for the commit of a result, and so returns before the turn goes on.
#[tokio::test]
async fn no_call_starts_once_a_stop_has_returned() {
    let (has_stopped, late_calls) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
    let handle = Arc::new(OnceLock::<Runtime>::new());
    let (runtime, late) = (handle.clone(), late_calls.clone());
    let change = tool("change", false, move |_| {
        late.fetch_add(usize::from(has_stopped.load(SeqCst)), SeqCst);
        let (runtime, has_stopped) = (runtime.get().unwrap().clone(), has_stopped.clone());
        tokio::spawn(async move { has_stopped.store(runtime.stop("main").is_ok(), SeqCst) });
        async { ToolOutput::text("changed") }
    });
    let home = Home::new();
    let options = home.options(json!({}), calling(numbered("change", 0..200))).tool(change);
    let response = handle.get_or_init(|| Runtime::open(options).unwrap()).run(Request::new("go")).await.unwrap();
    assert_eq!((response.status, late_calls.load(SeqCst)), (Status::Cancelled, 0));
}

#[test]
fn options_can_cross_a_catch_unwind() {
    let (options, home) = (Options::default(), Home::new());
    let opened =
        std::panic::catch_unwind(|| Runtime::open(options.home(home.0.path())).err().map(|error| error.to_string()));
    assert_eq!(opened.unwrap().unwrap(), "Runtime::open must be called within a Tokio runtime");
}

/// Notes each new span, with its ancestors.
struct SpanPaths(Arc<Mutex<Vec<String>>>);

impl<S: tracing::Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for SpanPaths {
    fn on_new_span(&self, _: &tracing::span::Attributes<'_>, id: &tracing::Id, context: Context<'_, S>) {
        let names: Vec<_> = context.span_scope(id).unwrap().from_root().map(|span| span.name()).collect();
        self.0.lock().push(names.join("/"));
    }
}

#[tokio::test]
async fn each_request_turn_model_call_and_tool_call_is_a_span() {
    let paths = Arc::<Mutex<Vec<String>>>::default();
    // With one subscriber only, `tracing` would let another test's thread switch a span off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _collecting = tracing::subscriber::set_default(tracing_subscriber::registry().with(SpanPaths(paths.clone())));
    let home = Home::new();
    run(home.options(json!({}), calling(numbered("echo", 0..1))).tool(echo("echo"))).await;
    let (model_call, tool_call) = ("request/turn/model_call", "request/turn/tool_call");
    assert_eq!(*paths.lock(), ["request", "request/turn", model_call, tool_call, model_call]);
}

#[tokio::test]
async fn a_program_can_answer_the_questions_of_its_sessions() {
    let home = Home::new();
    let options =
        home.options(json!({ "tools": { "ask": ["echo"] } }), calling(numbered("echo", 1..3))).tool(echo("echo"));
    let runtime = Runtime::open(options).unwrap();
    let mut stream = runtime.stream(Request::new("go")).await.unwrap();
    while let Some(event) = stream.next().await {
        match event {
            Event::Approval { id, text, .. } if text.contains("n: 1") => runtime.approve(&id).await.unwrap(),
            Event::Approval { id, .. } => runtime.deny(&id, Some("one is enough")).await.unwrap(),
            _ => {}
        }
    }
    let reply = stream.finish().await.unwrap().reply;
    assert!(reply.starts_with(r#"{"n":1}|refused"#) && reply.ends_with("one is enough"), "{reply}");
}
