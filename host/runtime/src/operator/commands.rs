//! Slash commands, for the terminal and for chats. Those that set subagents to work pass the gate like any tool call.

use creel_core::text::{counted, head, one_line, shorten};
use serde_json::{Value, json};

use super::Operator;
use crate::{Error, Request, SubagentResult, ToolOutput};

pub const COMMAND_HELP: &str = "\
/stop                          cancel this session's work and its whole subtree
/new                           archive this session and start afresh
/status                        show the session's status, model and usage
/model [provider/model]        show or switch the model; `default` switches back
/subagents [list]              list the subagents
/subagents info|log ID [N]     show one, or its last N messages
/subagents kill ID|all         cancel one, or all
/subagents send|steer ID TEXT  give one a follow-up, or redirect it
/subagents spawn AGENT TASK    start one
An ID is a label, a number from the list, a run id or a session key.";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Command<'a> {
    Help,
    Stop,
    New,
    Status,
    /// To show the model, if empty.
    Model(&'a str),
    /// The action, its target and its text.
    Subagents(&'a str, &'a str, &'a str),
}

impl<'a> Command<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (word, rest) = split(line.trim().strip_prefix('/')?);
        let (action, (target, text)) = (split(rest).0, split(split(rest).1));
        Some(match word.to_lowercase().as_str() {
            "help" => Self::Help,
            "stop" => Self::Stop,
            "new" | "reset" => Self::New,
            "status" => Self::Status,
            "model" => Self::Model(rest),
            "subagents" => Self::Subagents(if action.is_empty() { "list" } else { action }, target, text),
            _ => return None,
        })
    }
}

fn split(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim_start()))
}

/// A session's label, or else the telling part of its key.
pub fn short_name(session_key: &str, label: Option<&str>) -> String {
    let short = session_key.split_once(":subagent:").map(|(_, id)| format!("subagent {}", head(id, 8)));
    one_line(&shorten(label.or(short.as_deref()).unwrap_or(session_key), 60)).into_owned()
}

impl Operator {
    /// Runs a command on the session of `scope`, whose message is unused, and returns what to say.
    pub async fn command(&self, scope: &Request, command: Command<'_>) -> Result<String, Error> {
        let checked = scope.scope(&self.0)?;
        let key = checked.key.to_string();
        match command {
            Command::Help => Ok(COMMAND_HELP.into()),
            Command::Stop if self.exists(&key) => Ok(format!("Stopped {}", counted(self.0.stop(&key)?, "session"))),
            Command::Stop => Ok("Nothing is running".into()),
            Command::New => {
                self.exists(&key).then(|| self.archive(&key, true)).transpose()?;
                Ok("Started a new session".into())
            }
            Command::Status => self.status(&key, checked.model.as_deref()),
            Command::Model(model) => {
                if !model.is_empty() {
                    self.set_model(&key, Some(model).filter(|model| *model != "default"))?;
                }
                let card = self.status(&key, checked.model.as_deref().filter(|_| model.is_empty()))?;
                Ok(card.lines().filter(|line| line.starts_with("Model")).collect())
            }
            Command::Subagents(action, target, text) => self.subagents(scope, &key, action, target, text).await,
        }
    }

    async fn subagents(
        &self,
        scope: &Request,
        key: &str,
        action: &str,
        target: &str,
        text: &str,
    ) -> Result<String, Error> {
        let child = || self.child(key, target);
        let (tool, arguments) = match (action, target.is_empty(), text.is_empty()) {
            ("list", ..) => {
                let runs = if self.exists(key) { self.runs(key)? } else { Vec::new() };
                let row = |(run, number): (&SubagentResult, usize)| {
                    let (name, task) = (short_name(&run.session_key, run.label.as_deref()), shorten(&run.task, 60));
                    format!(
                        "{number}. {name}: {}, {:.1} s; {}\n",
                        run.status,
                        run.runtime.as_secs_f64(),
                        one_line(&task)
                    )
                };
                return Ok(if runs.is_empty() {
                    "No subagents".into()
                } else {
                    runs.iter().zip(1..).map(row).collect()
                });
            }
            ("info", false, _) => return self.status(&child()?, None),
            ("log", false, _) => return Ok(self.export(&child()?)?.to_text(text.parse().unwrap_or(20))),
            ("kill", false, _) => {
                let keys = if target == "all" {
                    self.runs(key)?.into_iter().filter(|run| run.status.is_live()).map(|run| run.session_key).collect()
                } else {
                    vec![child()?]
                };
                let stopped = keys.iter().map(|key| self.0.stop(key)).sum::<Result<usize, _>>()?;
                return Ok(format!("Stopped {}", counted(stopped, "session")));
            }
            ("send", false, false) => {
                ("sessions_send", json!({ "sessionKey": child()?, "message": text, "timeoutSeconds": 0 }))
            }
            ("steer", false, false) => ("subagents", json!({ "action": "steer", "target": target, "message": text })),
            ("spawn", false, false) => ("sessions_spawn", json!({ "agentId": target, "task": text })),
            _ => {
                let usage: Vec<_> = COMMAND_HELP.lines().filter(|line| line.starts_with("/sub")).collect();
                return Err(Error::Usage(format!("usage:\n{}", usage.join("\n"))));
            }
        };
        let ToolOutput { structured_content, is_error, .. } =
            self.caller(scope.clone(), false)?.call(tool, &arguments.to_string()).await;
        let result: Value = structured_content.unwrap_or_default();
        match (is_error, result["childSessionKey"].as_str()) {
            (true, _) => Err(Error::Failed(result["error"].as_str().unwrap_or("the call failed").into())),
            (_, Some(key)) => Ok(format!("Started {key}")),
            _ => Ok("Sent".into()),
        }
    }
}
