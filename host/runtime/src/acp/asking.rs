//! `tools.ask` for an outside agent. Each of its requests waits as the built-in tool that does the same would.

use std::path::{Path, PathBuf};

use creel_core::{ToolOutput, text};
use creel_grants::FileOp;
use creel_tools::ApprovalWaiter;
use serde_json::{Value, json};

use super::calls::Handled;
use crate::turn::{Halt, TurnContext};

/// The inner error is a no, as a call for the transcript.
type Asked = Result<Result<(), Handled>, Halt>;

pub(super) struct AskOwners<'a> {
    context: TurnContext<'a>,
    /// What the agent's last request for permission was allowed. It then does each once, with no second question.
    announced: Vec<(FileOp, PathBuf)>,
}

impl<'a> AskOwners<'a> {
    pub fn new(context: TurnContext<'a>) -> Self {
        Self { context, announced: Vec::new() }
    }

    pub async fn allow_files(&mut self, op: FileOp, title: &str, paths: &[PathBuf]) -> Asked {
        let spelt: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let asked = self.allow(op.verb(), json!({ "paths": spelt, "title": title })).await?;
        self.announced = paths.iter().filter(|_| asked.is_ok()).map(|path| (op, path.clone())).collect();
        Ok(asked)
    }

    pub async fn allow_file(&mut self, op: FileOp, path: &Path, content: Option<&str>) -> Asked {
        if let Some(position) = self.announced.iter().position(|known| known.0 == op && known.1 == path) {
            self.announced.remove(position);
            return Ok(Ok(()));
        }
        self.allow(op.verb(), json!({ "path": path.to_string_lossy(), "content": content })).await
    }

    /// Waits for an owner, if a call of `tool` would. Those of the `arguments` that are null are left out.
    pub async fn allow(&self, tool: &'static str, mut arguments: Value) -> Asked {
        let TurnContext { gate, waiter, .. } = self.context;
        if let Some(fields) = arguments.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        let Some(question) = gate.question_in_place_of(tool, &arguments)? else { return Ok(Ok(())) };
        let verdict = waiter.approve(&question).await;
        waiter.take_store_error()?;
        waiter.slot.allow_shutdown();
        Ok(verdict.map_err(|refusal| Handled {
            tool,
            arguments: json!({ "asked": text::shorten(&question.arguments.to_string(), 500) }),
            output: ToolOutput::error(refusal.to_string()),
            is_missing: false,
            met_limit: None,
        }))
    }
}
