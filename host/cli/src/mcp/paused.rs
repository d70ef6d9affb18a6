//! Asking under MCP 2026-07-28, where a server sends no requests. A call's result is the question, and the client sends
//! the call again with the answer. The first call waits here meanwhile, so an answer applies only to what was shown.

use std::collections::BTreeMap;
use std::sync::Arc;

use creel_runtime::internal::{Answer, Approver, Question};
use creel_runtime::{Caller, ToolOutput};
use parking_lot::Mutex;
use rmcp::model::{ElicitRequest, ElicitResult, InputRequest, InputRequiredResult, InputResponses};
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::elicitation;

/// A client need not come back, so the oldest call is cancelled to make room.
const MAX_PAUSED: usize = 64;
/// The name of the question among a result's input requests, and of its answer.
const INPUT_NAME: &str = "approval";

/// How far a call has come.
pub enum Step {
    Done(ToolOutput),
    Asks(InputRequiredResult),
}

struct Asked {
    request: ElicitRequest,
    reply: oneshot::Sender<Answer>,
}

/// Hands a running call's questions to whoever waits for that call.
struct Relay(mpsc::Sender<Asked>);

#[async_trait::async_trait]
impl Approver for Relay {
    async fn ask(&self, question: &Question) -> Option<Answer> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Asked { request: elicitation::request(question), reply }).await.ok()?;
        answer.await.ok()
    }
}

/// A running call. Dropping it cancels the call.
struct Call {
    tool: String,
    arguments: String,
    task: JoinSet<ToolOutput>,
    questions: mpsc::Receiver<Asked>,
}

#[derive(Default)]
struct Waiting {
    last_number: u64,
    /// Each call and the way to answer it, by the number that the client was given as its `requestState`.
    calls: BTreeMap<u64, (Call, oneshot::Sender<Answer>)>,
}

#[derive(Default)]
pub struct PausedCalls(Mutex<Waiting>);

impl PausedCalls {
    pub async fn start(&self, caller: Arc<Caller>, tool: &str, arguments: &str) -> Step {
        let (relay, questions) = mpsc::channel(1);
        let mut call = Call { tool: tool.into(), arguments: arguments.into(), task: JoinSet::new(), questions };
        let (tool, arguments) = (call.tool.clone(), call.arguments.clone());
        call.task.spawn(async move { Box::pin(caller.call_sandboxed_asking(&tool, &arguments, &Relay(relay))).await });
        self.follow(call).await
    }

    /// Gives the client's answer to the call that `state` names. Each state can be used once.
    pub async fn resume(&self, state: &str, tool: &str, arguments: &str, responses: Option<&InputResponses>) -> Step {
        let paused = match state.parse() {
            Ok(number) => self.0.lock().calls.remove(&number),
            Err(_) => None,
        };
        let Some((call, reply)) = paused.filter(|(call, _)| call.tool == tool && call.arguments == arguments) else {
            return Step::Done(ToolOutput::error("no such call is waiting for an answer; call the tool again"));
        };
        let response = responses.and_then(|responses| responses.get(INPUT_NAME));
        match response.and_then(|response| ElicitResult::deserialize(response).ok()) {
            // If the question has expired, the call's result says so.
            Some(result) => drop(reply.send(elicitation::answer(&result))),
            None => drop(reply),
        }
        self.follow(call).await
    }

    /// Waits until the call ends or asks.
    async fn follow(&self, mut call: Call) -> Step {
        let Asked { request, reply } = tokio::select! {
            Some(asked) = call.questions.recv() => asked,
            ended = call.task.join_next() => {
                let output = ended.and_then(Result::ok);
                return Step::Done(output.unwrap_or_else(|| ToolOutput::error("the call was interrupted")));
            }
        };
        let mut waiting = self.0.lock();
        if waiting.calls.len() >= MAX_PAUSED {
            waiting.calls.pop_first();
        }
        waiting.last_number += 1;
        let number = waiting.last_number;
        waiting.calls.insert(number, (call, reply));
        let requests = BTreeMap::from([(INPUT_NAME.into(), InputRequest::Elicitation(request))]);
        Step::Asks(InputRequiredResult::new(Some(requests), Some(number.to_string())))
    }
}
