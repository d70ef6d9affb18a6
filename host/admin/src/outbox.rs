//! The outbox, for the channels that empty it and the operator who looks into it.

use std::sync::Arc;

use creel_core::{Channel, Chat, Mask};
use creel_runtime::Error;
use creel_store::{Outgoing, Store};

use crate::short_name;

/// Where a message for a subagent's thread goes.
pub enum Thread {
    At(Chat),
    /// A thread with this name is still to be opened in the message's chat.
    Wanted(String),
}

pub struct Outbox<'a> {
    pub(crate) mask: Arc<Mask>,
    pub(crate) store: &'a Store,
}

impl Outbox<'_> {
    /// The oldest waiting message of each of an account's chats.
    pub async fn heads(&self, channel: Channel, account: &str) -> Result<Vec<Outgoing>, Error> {
        match self.store.outbox_heads(channel, account).await {
            Err(creel_store::Error::Damaged(_)) => {}
            heads => return Ok(heads?),
        }
        // What cannot be read is set aside as refused, so that it holds no other message up.
        for (id, damage) in self.store.damaged_outgoing().await? {
            tracing::error!("a message in the outbox is not sent: {damage}");
            self.mark_refused(id, &damage.to_string()).await?;
        }
        Ok(self.store.outbox_heads(channel, account).await?)
    }

    /// Everything that is waiting or was refused, oldest first.
    pub async fn list(&self) -> Result<Vec<Outgoing>, Error> {
        for (_, damage) in self.store.damaged_outgoing().await? {
            tracing::warn!("a message in the outbox is left out: {damage}");
        }
        Ok(self.store.outbox().await?)
    }

    pub async fn mark_parts_sent(&self, id: i64, parts: usize) -> Result<(), Error> {
        Ok(self.store.mark_parts_sent(id, parts).await?)
    }

    /// Removes a message that the service has taken whole.
    pub async fn mark_sent(&self, id: i64) -> Result<(), Error> {
        Ok(self.store.mark_sent(id).await?)
    }

    /// Sets a message aside, with the service's reason.
    pub async fn mark_refused(&self, id: i64, why: &str) -> Result<(), Error> {
        Ok(self.store.mark_refused(id, self.mask.masked(why)).await?)
    }

    /// Queues every refused message again. Returns how many there were.
    pub async fn retry_refused(&self) -> Result<usize, Error> {
        Ok(self.store.retry_refused().await?)
    }

    /// Removes every refused message. Returns how many there were.
    pub async fn drop_refused(&self) -> Result<usize, Error> {
        Ok(self.store.drop_refused().await?)
    }

    pub async fn thread_for(&self, message: &Outgoing) -> Result<Thread, Error> {
        let Some(subagent) = message.bound else { return Ok(Thread::At(message.chat.clone())) };
        Ok(match self.store.thread_of(subagent).await? {
            Some(own @ Chat { thread: Some(_), .. }) => Thread::At(own),
            Some(Chat { has_threads: true, .. }) => {
                let subagent = self.store.session(subagent).await?;
                Thread::Wanted(short_name(&subagent.key.to_string(), subagent.label.as_deref()))
            }
            _ => Thread::At(message.chat.clone()),
        })
    }

    /// Stores the thread that was opened for a subagent's `first` message. With `None`, none could be opened: the message
    /// then says so, and the subagent's result goes to where it was asked for.
    pub async fn set_thread(&self, first: &mut Outgoing, thread: Option<String>) -> Result<(), Error> {
        if thread.is_none() {
            first.text = "No thread could be opened for the subagent, so its result will come here.".into();
        }
        let own = Chat { has_threads: thread.is_some(), thread, ..first.chat.clone() };
        Ok(self.store.set_thread(first.clone(), own).await?)
    }
}
