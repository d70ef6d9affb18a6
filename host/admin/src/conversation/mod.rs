//! A session as a chat application shows it: steps, what waits, and what is being written.

mod steps;

use creel_core::{Content, Message, Millis, Status};
use creel_runtime::Error;
use creel_runtime::internal::Progress;
use creel_store::{Entry, EntryId, Session, TranscriptPart, Window};
use creel_tools::{AuditQuery, AuditRecord};
use schemars::JsonSchema;
use serde::Serialize;

pub use self::steps::EndingInfo;
use self::steps::{Said, Step, steps};
use crate::{Audit, Browser, Node};

/// A session tool stores its result first, and its audit record at most this much later.
const AUDIT_DELAY: Millis = 60_000;

/// Part of a conversation, and how it stands now.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Conversation {
    pub session: Node,
    /// Oldest first.
    pub steps: Vec<Step>,
    /// The `before` for the steps before these, if there are any.
    pub earlier: Option<i64>,
    /// The `from` for the steps after these, if there are any.
    pub later: Option<i64>,
    /// The messages that wait for a turn, oldest first.
    pub queued: Vec<Queued>,
    /// Set while the session has work, and these are its latest steps.
    pub activity: Option<Activity>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Queued {
    #[serde(flatten)]
    pub said: Said,
    /// Whether it may join the turn that is under way.
    pub steers: bool,
}

/// What a session is doing.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    /// In words, such as `Waiting for its subagents`.
    pub doing: String,
    /// How long ago the model was asked.
    pub waited_ms: Option<Millis>,
    /// All that the model has written of its reply.
    pub text: String,
    /// Why the last request to a model failed, while another is tried.
    pub setback: Option<String>,
}

/// All of one tool call.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CallDetail {
    /// JSON as the brain wrote it, which may be broken.
    pub arguments: String,
    /// `null` until the call has ended.
    pub result: Option<Vec<Content>>,
    /// What it touched, and what was refused. `null` if the audit log has no record with this place.
    pub audit: Option<AuditRecord>,
}

impl Browser<'_> {
    pub async fn conversation(&self, key: &str, window: Window, limit: usize) -> Result<Conversation, Error> {
        let id = self.find(key).await?.id;
        // Read before the transcript, so that a reply which is stored meanwhile is not missing from both.
        let progress = self.parts.progress_of(id);
        let part = self.store.transcript_part(id, window, limit).await?;
        // Read after it, so that a session at rest has all its steps.
        let session = self.store.session(id).await?;
        let progress = progress.filter(|(turn, _)| part.open_turn == Some(*turn)).map(|(_, progress)| progress);
        let activity = if session.status.is_live() && part.next.is_none() {
            Some(self.activity(&session, &part, progress).await?)
        } else {
            None
        };
        let TranscriptPart { entries, endings, has_earlier, next, waiting, .. } = part;
        Ok(Conversation {
            session: self.node_of(session).await?,
            earlier: entries.first().filter(|_| has_earlier).map(|entry| entry.id.0),
            later: next.map(|entry| entry.0),
            steps: steps(&entries, endings),
            queued: waiting.iter().map(|mail| Queued { said: (&mail.message).into(), steers: mail.steers }).collect(),
            activity,
        })
    }

    /// The call at `position` among those of the reply with this id.
    pub async fn call(&self, key: &str, message: i64, position: usize) -> Result<CallDetail, Error> {
        let session = self.find(key).await?;
        let entries = self.step(&session, message).await?;
        let call = match &entries[0].message {
            Message::Assistant(reply) => reply.calls().nth(position),
            _ => None,
        };
        let call = call.ok_or_else(|| Error::Unknown(format!("the message {message} has no call {position}")))?;
        let mut detail = CallDetail { arguments: call.arguments.clone(), result: None, audit: None };
        if let Some(Entry { at, message: Message::Tool { output, .. }, .. }) = entries.get(position + 1) {
            let mut query = AuditQuery::default();
            query.session = Some(session.key.to_string());
            query.since = Some(entries[0].at);
            query.until = Some(at + AUDIT_DELAY);
            let records = Audit { toolbox: self.parts.toolbox.clone() }.query(query).await?;
            detail.audit = records.into_iter().find(|record| {
                record.place.as_ref().is_some_and(|place| place.message_id == message && place.position == position)
            });
            detail.result = Some(output.content.clone());
        }
        Ok(detail)
    }

    /// The pictures that came with the message that has this id.
    pub async fn pictures(&self, key: &str, message: i64) -> Result<Vec<Content>, Error> {
        Ok(self.step(&self.find(key).await?, message).await?[0].message.images().to_vec())
    }

    /// The message with this id, and then the results of its calls.
    async fn step(&self, session: &Session, message: i64) -> Result<Vec<Entry>, Error> {
        let entries = self.store.transcript_part(session.id, Window::From(EntryId(message)), 1).await?.entries;
        if entries.first().is_none_or(|first| first.id.0 != message) {
            return Err(Error::Unknown(format!("{} has no message {message}", session.key)));
        }
        Ok(entries)
    }

    async fn activity(
        &self,
        session: &Session,
        part: &TranscriptPart,
        progress: Option<Progress>,
    ) -> Result<Activity, Error> {
        let doing = |words: &str| Activity { doing: words.into(), ..Activity::default() };
        if session.status == Status::Queued {
            return Ok(doing("Waiting for a place in its lane, or for the runs that it comes after"));
        }
        if session.status == Status::Waiting {
            let question = match part.open_turn {
                Some(turn) => self.store.awaited_approval(turn).await?,
                None => None,
            };
            return Ok(doing(match self.store.live_run_count(session.id).await? {
                _ if question.is_some() => "Waiting for an approval",
                0 => "Waiting for another session",
                _ => "Waiting for its subagents",
            }));
        }
        let Some(progress) = progress else { return Ok(doing("Working")) };
        let is_stored = matches!(part.entries.last(), Some(Entry { message: Message::Assistant(_), .. }));
        let text = if is_stored { String::new() } else { progress.shown_text(&self.registry.setup.mask) };
        Ok(Activity {
            doing: match &progress.asked {
                Some((model, _)) if text.is_empty() => format!("Waiting for {model}"),
                Some((model, _)) => format!("{model} is writing"),
                None => "Working".into(),
            },
            waited_ms: progress.asked.map(|(_, at)| (self.parts.clock.now() - at).max(0)),
            text,
            setback: progress.setback,
        })
    }
}
