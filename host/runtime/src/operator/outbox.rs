//! The outbox, for the channels that empty it and the operator who looks into it.

use creel_core::{Channel, Chat};
use creel_store::Outgoing;

use super::{Operator, short_name};
use crate::Error;

/// Where a message for a subagent's thread goes.
pub enum Thread {
    At(Chat),
    /// A thread with this name is still to be opened in the message's chat.
    Wanted(String),
}

impl Operator {
    /// The oldest waiting message of each of an account's chats.
    pub fn outbox_heads(&self, channel: Channel, account: &str) -> Result<Vec<Outgoing>, Error> {
        let heads = || self.0.store.read(|db| db.outbox_heads(channel, account));
        match heads() {
            Err(creel_store::Error::Damaged(_)) => {}
            heads => return Ok(heads?),
        }
        // What cannot be read is set aside as refused, so that it holds no other message up.
        for (id, damage) in self.0.store.read(|db| db.damaged_outgoing())? {
            tracing::error!("a message in the outbox is not sent: {damage}");
            self.settle_outgoing(id, Some(&damage.to_string()))?;
        }
        Ok(heads()?)
    }

    pub fn outbox(&self) -> Result<Vec<Outgoing>, Error> {
        for (_, damage) in self.0.store.read(|db| db.damaged_outgoing())? {
            tracing::warn!("a message in the outbox is left out: {damage}");
        }
        Ok(self.0.store.read(|db| db.outbox())?)
    }

    pub fn mark_parts_sent(&self, id: i64, parts: usize) -> Result<(), Error> {
        Ok(self.0.write(|tx| tx.mark_parts_sent(id, parts))?)
    }

    /// Removes a message that was sent, or sets it aside with the service's reason.
    pub fn settle_outgoing(&self, id: i64, refusal: Option<&str>) -> Result<(), Error> {
        Ok(self.0.write(|tx| tx.settle_outgoing(id, refusal.map(|why| self.0.mask.masked(why)).as_deref()))?)
    }

    /// Queues every refused message again, or drops them all. Returns how many there were.
    pub fn settle_refused(&self, retry: bool) -> Result<usize, Error> {
        Ok(self.0.write(|tx| tx.settle_refused(retry))?)
    }

    pub fn thread_for(&self, Outgoing { bound, chat, .. }: &Outgoing) -> Result<Thread, Error> {
        Ok(self.0.store.read(|db| match bound.map(|child| db.thread_of(child)).transpose()?.flatten().zip(*bound) {
            Some((Chat { thread: None, has_threads: true, .. }, child)) => db
                .session(child)
                .map(|child| Thread::Wanted(short_name(&child.key.to_string(), child.label.as_deref()))),
            Some((own @ Chat { thread: Some(_), .. }, _)) => Ok(Thread::At(own)),
            _ => Ok(Thread::At(chat.clone())),
        })?)
    }

    /// Stores the thread that was opened for a subagent's `first` message, and that message's text as it now stands.
    /// With `None`, none could be opened, and the subagent's result goes to where it was asked for.
    pub fn set_thread(&self, first: &Outgoing, thread: Option<String>) -> Result<(), Error> {
        let own = Chat { has_threads: thread.is_some(), thread, ..first.chat.clone() };
        Ok(self.0.write(|tx| {
            tx.reword_outgoing(first.id, &first.text)?;
            first.bound.map_or(Ok(()), |child| tx.bind_thread(child, &own))
        })?)
    }

    /// A value that a channel keeps across restarts.
    pub fn mark<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        Ok(self.0.store.read(|db| db.mark(name))?)
    }

    pub fn set_mark(&self, name: &str, value: &impl serde::Serialize) -> Result<(), Error> {
        Ok(self.0.write(|tx| tx.set_mark(name, value))?)
    }
}
