//! Chats: the messages that have been seen, pairing, the outbox, and subagents' threads.

use creel_core::{Channel, Chat, Millis};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use crate::{CallResult, ChatMessage, Error, Outgoing, Pairing, PairingRequest, RequestId, Result, Session, SessionId};

impl Store {
    /// `Some` if a message with this id has been taken, with the request that it began.
    pub async fn seen(&self, id: &str) -> Result<Option<Option<RequestId>>> {
        let id = id.to_string();
        self.database.lookup(move |db| db.seen(&id)).await
    }

    /// Remembers a message that begins no request, and returns whether its id is new. Only then is `answer` queued.
    pub async fn mark_seen(&self, id: String, answer: Option<ChatMessage>) -> Result<bool> {
        let marked = self.database.write(move |tx| {
            let is_new = tx.mark_seen(&id, None)?;
            if is_new && let Some(answer) = answer {
                tx.queue_message(&answer, None)?;
            }
            Ok(is_new)
        });
        marked.await
    }

    /// A small value that belongs to no session, such as where a channel's stream stands.
    pub async fn value<T: DeserializeOwned + Send + 'static>(&self, name: &str) -> Result<Option<T>> {
        let name = name.to_string();
        self.database.lookup(move |db| db.value(&name)).await
    }

    pub async fn save_value(&self, name: &str, value: &(impl Serialize + Sync)) -> Result {
        let name = name.to_string();
        let json = serde_json::to_string(value).map_err(|error| Error::Database(error.to_string()))?;
        self.database.write(move |tx| tx.save_value(&name, &json)).await
    }

    /// Whether the operator has approved `sender` on `chat`'s account.
    pub async fn is_paired(&self, chat: &Chat, sender: &str) -> Result<bool> {
        let (chat, sender) = (chat.clone(), sender.to_string());
        self.database.lookup(move |db| db.is_paired(&chat, &sender)).await
    }

    /// Those that are approved, and those whose code is younger than `code_lasts`. Oldest first.
    pub async fn pairings(&self, code_lasts: Millis) -> Result<Vec<Pairing>> {
        self.database.scan(move |db| db.pairings(code_lasts)).await
    }

    /// Stores the code and queues its notice. Returns `false` if the sender has a code already, or too many others do.
    pub async fn ask_to_pair(&self, request: PairingRequest) -> Result<bool> {
        self.database.write(move |tx| tx.ask_to_pair(&request)).await
    }

    /// Approves whoever has `code`, in any letter case, and queues `notice` for them. Returns that sender.
    pub async fn approve_pairing(
        &self,
        channel: Channel,
        code: String,
        code_lasts: Millis,
        notice: String,
    ) -> Result<Option<String>> {
        self.database.write(move |tx| tx.approve_pairing(channel, &code, code_lasts, &notice)).await
    }

    /// Returns whether there was anything to revoke.
    pub async fn revoke_pairing(&self, channel: Channel, sender: String) -> Result<bool> {
        self.database.write(move |tx| tx.revoke_pairing(channel, &sender)).await
    }

    /// Returns `false`, and changes nothing, if too many are waiting for that chat.
    pub async fn queue_message(&self, message: ChatMessage, result: Option<CallResult>) -> Result<bool> {
        self.database.write(move |tx| tx.queue_message(&message, result)).await
    }

    /// The oldest waiting message of each of an account's chats. It fails if one of those is damaged.
    pub async fn outbox_heads(&self, channel: Channel, account: &str) -> Result<Vec<Outgoing>> {
        let account = account.to_string();
        self.database.lookup(move |db| db.outbox_heads(channel, &account)).await
    }

    /// Everything that is waiting or was refused and is not damaged, oldest first.
    pub async fn outbox(&self) -> Result<Vec<Outgoing>> {
        self.database.scan(|db| db.outbox()).await
    }

    /// The id of each message that cannot be read, and why.
    pub async fn damaged_outgoing(&self) -> Result<Vec<(i64, Error)>> {
        self.database.scan(|db| db.damaged_outgoing()).await
    }

    /// How many messages are waiting, for all chats together.
    pub async fn outbox_length(&self) -> Result<u64> {
        self.database.scan(|db| db.outbox_length(None)).await
    }

    pub async fn mark_parts_sent(&self, id: i64, parts: usize) -> Result {
        self.database.write(move |tx| tx.mark_parts_sent(id, parts)).await
    }

    /// Removes a message that the service has taken whole.
    pub async fn mark_sent(&self, id: i64) -> Result {
        self.database.write(move |tx| tx.mark_sent(id)).await
    }

    /// Sets a message aside, with the reason.
    pub async fn mark_refused(&self, id: i64, why: String) -> Result {
        self.database.write(move |tx| tx.mark_refused(id, &why)).await
    }

    /// Queues every refused message again. Returns how many there were.
    pub async fn retry_refused(&self) -> Result<usize> {
        self.database.write(|tx| tx.retry_refused()).await
    }

    /// Removes every refused message. Returns how many there were.
    pub async fn drop_refused(&self) -> Result<usize> {
        self.database.write(|tx| tx.drop_refused()).await
    }

    /// The subagent that is bound to this thread, unless it has been archived.
    pub async fn bound_to(&self, chat: &Chat) -> Result<Option<Session>> {
        let chat = chat.clone();
        self.database.lookup(move |db| db.bound_to(&chat)).await
    }

    /// A bound subagent's chat. Its thread is `None` until one is open, and `has_threads` false if none can be.
    pub async fn thread_of(&self, session: SessionId) -> Result<Option<Chat>> {
        self.database.lookup(move |db| db.thread_of(session)).await
    }

    /// Binds the subagent of the message `first` to `chat`, and stores that message's text as it now stands.
    pub async fn set_thread(&self, first: Outgoing, chat: Chat) -> Result {
        self.database.write(move |tx| tx.set_thread(&first, &chat)).await
    }
}
