//! Slash commands, for the terminal and for chats. Those that set subagents to work pass the gate like any tool call.

use std::path::PathBuf;
use std::sync::Arc;

use creel_core::ChangeSummary;
use creel_core::text::{counted, one_line, shorten};
use creel_grants::chat::CommandAudience;
use creel_runtime::internal::{Parts, on_a_thread};
use creel_runtime::{Caller, Error, Request, SubagentResult};
use serde_json::{Value, json};

use crate::{Answer, Approvals, Changes, Decision, SessionReview, Sessions, short_name, tally};

pub const COMMAND_HELP: &str = "\
/stop                          cancel this session's work and its whole subtree
/new                           archive this session and start afresh
/status                        show the session's status, model and usage
/model [provider/model]        show or switch the model; `default` switches back
/approve [ID ANSWER]           list the open questions, or answer one with
                               allow-once, allow-always or deny [REASON]
/changes                       show the draft, or the last request's changes to files
/merge [PATH…]                 apply the draft, or these paths of it
/discard                       drop the draft
/undo [N]                      take back the last request's changes, or the last N
/subagents [list]              list the subagents
/subagents info|log ID [N]     show one, or its last N messages
/subagents kill ID|all         cancel one, or all
/subagents send|steer ID TEXT  give one a follow-up, or redirect it
/subagents spawn AGENT TASK    start one
An ID is a label, a number from the list, a run id or a session key.";

/// How many messages `/subagents log` shows, unless it is told.
const LOG_LENGTH: usize = 20;
/// A longer diff would take a chat several messages.
const MAX_DIFF_BYTES: usize = 12 << 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Command<'a> {
    Help,
    Stop,
    New,
    Status,
    ShowModel,
    /// `None` goes back to the agent's model.
    SetModel(Option<&'a str>),
    /// Its id, its answer and a reason, as they were typed.
    Approve(&'a str),
    Changes,
    /// Its paths, with spaces between them.
    Merge(&'a str),
    Discard(&'a str),
    /// How many requests, as it was typed.
    Undo(&'a str),
    Subagents(SubagentAction<'a>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SubagentAction<'a> {
    List,
    Info {
        child: &'a str,
    },
    Log {
        child: &'a str,
        length: usize,
    },
    Kill {
        child: &'a str,
    },
    KillAll,
    Send {
        child: &'a str,
        text: &'a str,
    },
    Steer {
        child: &'a str,
        text: &'a str,
    },
    Spawn {
        agent: &'a str,
        task: &'a str,
    },
    /// An unknown action, or one that lacks an argument.
    Malformed,
}

impl<'a> Command<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (name, rest) = first_word(line.trim().strip_prefix('/')?);
        Some(match (name.to_lowercase().as_str(), rest) {
            ("help", _) => Self::Help,
            ("stop", _) => Self::Stop,
            ("new" | "reset", _) => Self::New,
            ("status", _) => Self::Status,
            ("model", "") => Self::ShowModel,
            ("model", "default") => Self::SetModel(None),
            ("model", model) => Self::SetModel(Some(model)),
            ("approve", words) => Self::Approve(words),
            ("changes", _) => Self::Changes,
            ("merge", paths) => Self::Merge(paths),
            ("discard", rest) => Self::Discard(rest),
            ("undo", count) => Self::Undo(count),
            ("subagents", _) => Self::Subagents(SubagentAction::parse(rest)),
            _ => return None,
        })
    }

    /// Who may give it in a chat, beside an owner.
    pub(crate) fn audience(self) -> CommandAudience {
        match self {
            Self::Help | Self::Stop => CommandAudience::Anyone,
            Self::Subagents(SubagentAction::List) => CommandAudience::GroupOrOwnSession,
            Self::New | Self::Status | Self::ShowModel | Self::Subagents(_) => CommandAudience::OwnSession,
            Self::SetModel(_)
            | Self::Approve(_)
            | Self::Changes
            | Self::Merge(_)
            | Self::Discard(_)
            | Self::Undo(_) => CommandAudience::OwnersOnly,
        }
    }
}

impl<'a> SubagentAction<'a> {
    fn parse(words: &'a str) -> Self {
        let (action, rest) = first_word(words);
        let (target, text) = first_word(rest);
        match action {
            "" | "list" => Self::List,
            _ if target.is_empty() => Self::Malformed,
            "info" => Self::Info { child: target },
            "log" => Self::Log { child: target, length: text.parse().unwrap_or(LOG_LENGTH) },
            "kill" if target == "all" => Self::KillAll,
            "kill" => Self::Kill { child: target },
            _ if text.is_empty() => Self::Malformed,
            "send" => Self::Send { child: target, text },
            "steer" => Self::Steer { child: target, text },
            "spawn" => Self::Spawn { agent: target, task: text },
            _ => Self::Malformed,
        }
    }
}

/// The first word, and the rest.
fn first_word(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim_start()))
}

pub struct Commands<'a> {
    pub(crate) sessions: Sessions<'a>,
    pub(crate) changes: Changes<'a>,
    pub(crate) approvals: Approvals<'a>,
    /// Only for making a [`Caller`].
    pub(crate) parts: &'a Arc<Parts>,
}

impl Commands<'_> {
    /// Runs a command on the session of `scope`, whose message is unused, and returns what to say. `by` names whoever
    /// gave it, for the audit log.
    pub async fn run(&self, scope: &Request, command: Command<'_>, by: &str) -> Result<String, Error> {
        let sessions = &self.sessions;
        let target = sessions.target(scope).await?;
        let key = target.key.to_string();
        match command {
            Command::Help => Ok(COMMAND_HELP.into()),
            Command::Stop if sessions.is_current(&key).await => Ok(stopped(sessions.stop(&key).await?)),
            Command::Stop => Ok("Nothing is running".into()),
            Command::New => self.start_afresh(&key).await,
            Command::Status => sessions.status(&key, target.model.as_deref()).await,
            Command::ShowModel => self.model_line(&key, target.model.as_deref()).await,
            Command::SetModel(model) => {
                sessions.set_model(&key, model).await?;
                self.model_line(&key, None).await
            }
            Command::Approve("") => self.list_questions().await,
            Command::Approve(words) => self.approve(words, by).await,
            Command::Changes => self.show_changes(&key).await,
            Command::Merge(paths) => {
                let paths: Vec<PathBuf> = paths.split_whitespace().map(PathBuf::from).collect();
                Ok(self.changes.merge(&key, &paths).await?.message)
            }
            Command::Discard("") => Ok(self.changes.discard(&key).await?.message),
            Command::Discard(_) => {
                Err(Error::Usage("/discard drops the whole draft; first /merge the paths to keep".into()))
            }
            Command::Undo(count) => {
                let count = if count.is_empty() { Ok(1) } else { count.parse() };
                let count = count.map_err(|_| Error::Usage("usage: /undo [N], for a number of requests".into()))?;
                Ok(self.changes.undo(&key, count, &[]).await?.message)
            }
            Command::Subagents(action) => self.subagents(scope, &key, action).await,
        }
    }

    async fn start_afresh(&self, key: &str) -> Result<String, Error> {
        let mut said = String::from("Started a new session");
        if self.sessions.is_current(key).await {
            let old = self.sessions.info(self.sessions.find(key).await?);
            self.sessions.stop_and_archive(key).await?;
            if old.draft {
                said += &format!(". The old one's draft is kept: creel changes {}", old.session_id);
            }
        }
        Ok(said)
    }

    async fn list_questions(&self) -> Result<String, Error> {
        let open = self.approvals.list().await?;
        let lines: Vec<String> = open.iter().map(|open| format!("{}: {}", open.id, open.question.text())).collect();
        Ok(if lines.is_empty() { "No question is open".into() } else { lines.join("\n\n") })
    }

    async fn approve(&self, words: &str, by: &str) -> Result<String, Error> {
        let (id, rest) = first_word(words);
        let (word, reason) = first_word(rest);
        let decision = match (word.to_lowercase().as_str(), reason) {
            ("allow-once", "") => Decision::AllowOnce,
            ("allow-always", "") => Decision::AllowAlways,
            ("deny", _) => Decision::Deny,
            _ => return Err(Error::Usage("usage: /approve ID allow-once, allow-always or deny [REASON]".into())),
        };
        self.approvals.answer(id, Answer::new(decision, by, Some(reason.into()))).await
    }

    async fn show_changes(&self, key: &str) -> Result<String, Error> {
        let SessionReview { review, is_draft } = self.changes.review(key).await?;
        let whose = if is_draft { "The draft changes" } else { "The last request changed" };
        let heading = format!("{whose} {}", tally(&review));
        let summary: ChangeSummary = review.list().collect();
        match on_a_thread(move || review.patch_for_reading(MAX_DIFF_BYTES)).await? {
            Ok(patch) if patch.len() <= MAX_DIFF_BYTES => Ok(format!("{heading}\n{summary}{patch}")),
            Ok(_) => Ok(format!("{heading}\n{summary}The diff is too long to show here; `creel changes` has it.")),
            Err(error) => Err(Error::Failed(format!("the changes cannot be read: {error}"))),
        }
    }

    async fn model_line(&self, key: &str, asked_model: Option<&str>) -> Result<String, Error> {
        let card = self.sessions.status(key, asked_model).await?;
        Ok(card.lines().filter(|line| line.starts_with("Model")).collect())
    }

    async fn subagents(&self, scope: &Request, key: &str, action: SubagentAction<'_>) -> Result<String, Error> {
        let sessions = &self.sessions;
        match action {
            SubagentAction::List => self.list_subagents(key).await,
            SubagentAction::Info { child } => sessions.status(&sessions.child(key, child).await?, None).await,
            SubagentAction::Log { child, length } => {
                Ok(sessions.export(&sessions.child(key, child).await?).await?.to_text(length))
            }
            SubagentAction::Kill { child } => Ok(stopped(sessions.stop(&sessions.child(key, child).await?).await?)),
            SubagentAction::KillAll => {
                let mut count = 0;
                // One that has finished may still have programs running.
                for run in sessions.runs(key).await? {
                    count += sessions.stop(&run.report.session_key.to_string()).await?;
                }
                Ok(stopped(count))
            }
            SubagentAction::Send { child, text } => {
                let child = sessions.child(key, child).await?;
                self.call(scope, "sessions_send", json!({ "sessionKey": child, "message": text, "timeoutSeconds": 0 }))
                    .await
            }
            SubagentAction::Steer { child, text } => {
                self.call(scope, "subagents", json!({ "action": "steer", "target": child, "message": text })).await
            }
            SubagentAction::Spawn { agent, task } => {
                self.call(scope, "sessions_spawn", json!({ "agentId": agent, "task": task })).await
            }
            SubagentAction::Malformed => {
                let usage: Vec<_> = COMMAND_HELP.lines().filter(|line| line.starts_with("/sub")).collect();
                Err(Error::Usage(format!("usage:\n{}", usage.join("\n"))))
            }
        }
    }

    async fn list_subagents(&self, key: &str) -> Result<String, Error> {
        let runs = if self.sessions.is_current(key).await { self.sessions.runs(key).await? } else { Vec::new() };
        if runs.is_empty() {
            return Ok("No subagents".into());
        }
        let mut list = String::new();
        for (run, number) in runs.into_iter().zip(1..) {
            let SubagentResult { session_key, label, task, status, runtime, .. } = SubagentResult::new(run, false);
            let name = short_name(&session_key, label.as_deref());
            let seconds = runtime.as_secs_f64();
            list += &format!("{number}. {name}: {status}, {seconds:.1} s; {}\n", one_line(&shorten(&task, 60)));
        }
        Ok(list)
    }

    /// Calls a session tool as the session of `scope`.
    async fn call(&self, scope: &Request, tool: &str, arguments: Value) -> Result<String, Error> {
        let caller = Caller::for_request(self.parts, scope, false).await?;
        let output = caller.call(tool, &arguments.to_string()).await;
        let result = output.structured_content.unwrap_or_default();
        if output.is_error {
            return Err(Error::Failed(result["error"].as_str().unwrap_or("the call failed").into()));
        }
        Ok(match result["childSessionKey"].as_str() {
            Some(key) => format!("Started {key}"),
            None => "Sent".into(),
        })
    }
}

fn stopped(count: usize) -> String {
    format!("Stopped {}", counted(count, "session"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_owner_sees_or_ends_changes_and_answers_questions() {
        for line in ["/changes", "/merge a", "/discard", "/UNDO 2", "/approve", "/approve 1a2b3c4d deny"] {
            assert_eq!(Command::parse(line).map(Command::audience), Some(CommandAudience::OwnersOnly), "{line}");
        }
    }
}
