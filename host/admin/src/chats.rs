//! A message from a chat: whether it is new, whether its sender is heard, and by which session.

use std::sync::Arc;

use creel_core::{SessionKey, text};
use creel_grants::chat::{self, Admission, Envelope, MAX_WAITING_MESSAGES};
use creel_runtime::internal::{Intake, Upload, last_chat};
use creel_runtime::{Error, Request, Ticket};
use creel_store::{ChatMessage, Store};
use creel_tools::Setup;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Command, Commands, Pairings};

#[derive(Debug, Clone)]
pub struct Incoming {
    pub envelope: Envelope,
    /// The service's id for the message, unique within its chat.
    pub id: String,
    pub sender_name: String,
    /// The sender's own words, without what they quote or forward.
    pub text: String,
}

impl Incoming {
    /// Unique among all chats.
    fn unique_id(&self) -> String {
        format!("{}/{}", self.envelope.chat.address(), self.id)
    }

    fn short_sender_name(&self) -> String {
        text::one_line(text::head(&self.sender_name, 80)).into_owned()
    }

    /// What the session is told: the sender's words, then the `notes`. In a group, the sender's name comes first.
    fn text_with(&self, notes: &[String]) -> String {
        let parts = [&self.text].into_iter().chain(notes).filter(|part| !part.is_empty());
        let lines = parts.map(String::as_str).collect::<Vec<_>>().join("\n");
        if !self.envelope.chat.is_group {
            return lines;
        }
        format!("[{} ({})] {lines}", self.short_sender_name(), self.envelope.sender)
    }
}

/// Proof that a message is new, and that its sender may be heard.
pub struct Admitted {
    incoming: Incoming,
    key: SessionKey,
    is_owner: bool,
}

impl Admitted {
    fn request(&self, message: String) -> Request {
        Request::new(message).session(self.key.to_string()).in_chat(self.incoming.envelope.chat.clone(), self.is_owner)
    }

    /// An error may name the host's paths and settings, so only an owner is told of it.
    fn describe(&self, error: &Error) -> String {
        if self.is_owner { error.to_string() } else { "That could not be done.".into() }
    }

    /// The host's own answers are dropped when a chat asks for them faster than they can be sent.
    fn answer(&self, text: String) -> ChatMessage {
        ChatMessage { chat: self.incoming.envelope.chat.clone(), text, max_waiting: MAX_WAITING_MESSAGES }
    }
}

pub struct Chats<'a> {
    pub(crate) setup: Arc<Setup>,
    pub(crate) store: &'a Store,
    pub(crate) intake: &'a Intake,
    pub(crate) commands: Commands<'a>,
    pub(crate) pairings: Pairings<'a>,
}

impl Chats<'_> {
    /// Decides on a message before anything is downloaded or spent for it.
    pub async fn screen(&self, mut incoming: Incoming) -> Result<Option<Admitted>, Error> {
        let config = &self.setup.config;
        let Envelope { chat, sender, .. } = incoming.envelope.clone();
        let Some(account) = config.channels.account(chat.channel, &chat.account) else { return Ok(None) };
        if self.store.seen(&incoming.unique_id()).await?.is_some() {
            return Ok(None);
        }
        let is_paired = self.store.is_paired(&chat, &sender).await?;
        let bound_subagent = self.store.bound_to(&chat).await?;
        incoming.envelope.addressed |= bound_subagent.is_some() || Command::parse(&incoming.text).is_some();
        let is_owner = match chat::admit(account, &incoming.envelope, is_paired) {
            Admission::Owner => true,
            Admission::NonOwner => false,
            Admission::Pair => {
                self.pairings.send_code(&chat, &sender, incoming.short_sender_name()).await?;
                return Ok(None);
            }
            Admission::Ignore(why) => {
                let (address, sender) = (chat.address(), text::one_line(&sender));
                tracing::info!("{}: a message from {sender} is ignored: {why}", text::one_line(&address));
                return Ok(None);
            }
        };
        let key = match bound_subagent {
            Some(subagent) => subagent.key,
            None => chat::route(config, &incoming.envelope)?,
        };
        Ok(Some(Admitted { incoming, key, is_owner }))
    }

    /// Stores the message, or runs its command. `notes` tell of all that it holds beside its text and files. An error
    /// means that the message should be offered again.
    pub async fn accept(
        &self,
        admitted: Admitted,
        files: Vec<Upload>,
        notes: &[String],
    ) -> Result<Option<Ticket>, Error> {
        let incoming = &admitted.incoming;
        let chat = &incoming.envelope.chat;
        if let Some(command) = Command::parse(&incoming.text) {
            self.run_command(&admitted, command).await?;
            return Ok(None);
        }
        let request = admitted.request(incoming.text_with(notes)).once(incoming.unique_id()).files(files);
        match self.intake.submit(request).await {
            Ok(ticket) => {
                if admitted.is_owner && !chat.is_group {
                    self.store.save_value(&last_chat(admitted.key.agent()), chat).await?;
                }
                Ok(Some(ticket))
            }
            Err(error @ (Error::Failed(_) | Error::Unavailable(_))) => Err(error),
            Err(error) => {
                tracing::warn!("{}: {error}", text::one_line(&chat.address()));
                let answer = admitted.answer(admitted.describe(&error));
                self.store.mark_seen(incoming.unique_id(), Some(answer)).await?;
                Ok(None)
            }
        }
    }

    async fn run_command(&self, admitted: &Admitted, command: Command<'_>) -> Result<(), Error> {
        // Marked first: a command that a crash cuts off is typed again more safely than it is run twice.
        if !self.store.mark_seen(admitted.incoming.unique_id(), None).await? {
            return Ok(());
        }
        let chat = &admitted.incoming.envelope.chat;
        let mut said = if chat.is_group && command == Command::Approve("") {
            "The open questions are listed only in an owner's direct chat.".into()
        } else if chat::may_command(&self.setup.config, chat, admitted.is_owner, command.audience()) {
            let by = format!("{}:{}", chat.channel, admitted.incoming.envelope.sender);
            let result = self.commands.run(&admitted.request(String::new()), command, &by).await;
            result.unwrap_or_else(|error| admitted.describe(&error))
        } else {
            "Only an owner can do that here.".into()
        };
        if said.trim_end().contains('\n') {
            said = text::fenced(said.trim_end());
        }
        self.store.queue_message(admitted.answer(self.setup.mask.masked(said)), None).await?;
        Ok(())
    }

    /// A value that a channel keeps across restarts.
    pub async fn value<T: DeserializeOwned + Send + 'static>(&self, name: &str) -> Result<Option<T>, Error> {
        Ok(self.store.value(name).await?)
    }

    pub async fn save_value(&self, name: &str, value: &(impl Serialize + Sync)) -> Result<(), Error> {
        Ok(self.store.save_value(name, value).await?)
    }
}
