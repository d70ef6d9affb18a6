//! Rows as records. A session that needs a damaged one fails; whoever only lists it, or is ending its work, goes on.

use std::sync::Arc;

use creel_core::{Announce, Message, Millis, Sender, Status};

use super::columns::{Salvage, json};
use crate::sql::{Row, Value};
use crate::{Entry, Error, ExchangeId, Job, MailId, Outgoing, Result, Run, Session, Turn, TurnScope};

/// The row needs the parent's key as `parent_key`.
pub fn session(row: &Row<'_>) -> Result<Session> {
    let parent = match row.get("parent")? {
        // Damage to the parent's key is the parent's.
        Some(parent) => Some((parent, Salvage::new(row).key("parent_key")?)),
        None => None,
    };
    let mut salvage = Salvage::new(row);
    Ok(Session {
        id: row.get("id")?,
        uuid: salvage.get("uuid")?.unwrap_or_else(|| "damaged".into()),
        key: salvage.key("key")?,
        parent,
        tree: row.get("tree")?,
        depth: salvage.get("depth")?.unwrap_or_default(),
        label: salvage.get("label")?,
        model: salvage.get("model")?,
        status: salvage.status("status")?,
        outcome: salvage.status("outcome")?,
        usage: salvage.usage()?,
        created_at: row.get("created_at")?,
        active_at: row.get("active_at")?,
        archived: row.get::<Option<Millis>>("archived_at")?.is_some(),
        damage: salvage.damage,
    })
}

/// The row needs the session's `key` and `label`, and the status so far as `standing`.
pub fn run(row: &Row<'_>, now: Millis) -> Result<Run> {
    let started_at: Option<Millis> = row.get("started_at")?;
    let ended_at: Option<Millis> = row.get("ended_at")?;
    let mut salvage = Salvage::new(row);
    let mut report = Announce {
        run_id: salvage.get("uuid")?.unwrap_or_default(),
        session_key: salvage.key("key")?,
        label: salvage.get("label")?,
        status: salvage.status("standing")?,
        reply: salvage.get("reply")?.unwrap_or_default(),
        data: salvage.json("data")?,
        error: salvage.get("error")?,
        last_calls: salvage.json("last_calls")?.unwrap_or_default(),
        runtime_ms: started_at.map_or(0, |start| ended_at.unwrap_or(now).saturating_sub(start).max(0)),
        usage: salvage.usage()?,
        draft: None,
    };
    let task = salvage.get("task")?.unwrap_or_default();
    if let Some(damage) = salvage.damage {
        report.error = Some(Error::Damaged(damage).to_string());
        if ended_at.is_some() {
            report.status = Status::Failed;
        }
    }
    Ok(Run {
        id: row.get("id")?,
        session: row.get("session")?,
        task,
        ended: ended_at.is_some(),
        started_at,
        report,
        waiter: row.get("waiter")?,
    })
}

pub fn turn(row: &Row<'_>) -> Result<Turn> {
    Ok(Turn {
        id: row.get("id")?,
        session: row.get("session")?,
        scope: Arc::new(scope(row)?),
        after: row.get("after")?,
        exchange: row.get("exchange")?,
        is_exchange_target: row.get("aside")?,
    })
}

/// The tables call a scope `stack`.
pub fn scope(row: &Row<'_>) -> Result<TurnScope> {
    json(row, "stack")
}

pub struct Mail {
    pub id: MailId,
    pub scope: TurnScope,
    pub message: Message,
    pub exchange: Option<ExchangeId>,
}

pub fn mail(row: &Row<'_>) -> Result<Mail> {
    Ok(Mail { id: row.get("id")?, scope: scope(row)?, message: json(row, "message")?, exchange: row.get("exchange")? })
}

pub fn entry(row: &Row<'_>) -> Result<Entry> {
    Ok(Entry { id: row.get("id")?, at: row.get("at")?, message: json(row, "message")? })
}

/// For a reader, who is told of a damaged entry in its place. A brain never takes one.
pub fn entry_or_notice(row: &Row<'_>) -> Result<Entry> {
    Ok(Entry { id: row.get("id")?, at: row.get("at")?, message: message_or_notice(row)? })
}

/// The row's `message`, or a notice that holds what is left of it.
pub fn message_or_notice(row: &Row<'_>) -> Result<Message> {
    let mut salvage = Salvage::new(row);
    if let Some(message) = salvage.json("message")? {
        return Ok(message);
    }
    let error = Error::Damaged(salvage.damage.unwrap_or_default());
    let bytes = if let Value::Text(bytes) = row.value("message")? { bytes } else { Default::default() };
    let left = String::from_utf8_lossy(&bytes);
    Ok(Message::from(Sender::Host, format!("{error}. It holds: {left}")))
}

pub fn outgoing(row: &Row<'_>) -> Result<Outgoing> {
    Ok(Outgoing {
        id: row.get("id")?,
        nonce: row.get("nonce")?,
        chat: json(row, "chat")?,
        bound: row.get("bound")?,
        text: row.get("text")?,
        buttons: json(row, "buttons")?,
        parts_sent: row.get("parts_sent")?,
        queued_at: row.get("queued_at")?,
        refusal: row.get("refusal")?,
    })
}

pub fn job(row: &Row<'_>) -> Result<Job> {
    Ok(Job {
        name: row.get("name")?,
        spec: json(row, "spec")?,
        maker: json(row, "maker")?,
        next_at: row.get("next_at")?,
        last_at: row.get("last_at")?,
        last_request: row.get("last_request")?,
        error: row.get("error")?,
    })
}
