//! A message's way in: screening, its files, the store, and a typing sign while it is worked on.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use creel_admin::{Chats, Envelope, Incoming, Upload};
use creel_core::{Chat, text};
use creel_runtime::Ticket;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::content::Content;
use crate::fault::{Fault, Result};
use crate::link::{Link, log_line};
use crate::service::Service;

const MAX_FILES: usize = 10;
/// Long work goes on without the sign.
const MAX_TYPING: Duration = Duration::from_secs(120);
/// How the command of each of creel's buttons begins.
const BUTTON_COMMAND: &str = "/approve ";

/// A person's message, as a service has read it.
pub struct Message {
    pub envelope: Envelope,
    /// Unique within its chat.
    pub id: String,
    pub sender_name: String,
    pub content: Content,
}

/// A person's press of a button, as a service has read it.
pub struct Press {
    pub envelope: Envelope,
    /// The service's id for the press. The message with the button can be pressed many times.
    pub id: String,
    pub sender_name: String,
    /// What the button is said to hold. A person's client can send anything here.
    pub data: String,
}

/// A service's incoming side.
#[async_trait::async_trait]
pub trait Listener: Service {
    /// Hands messages to `inbox` for as long as one connection lasts. A message is acknowledged only once it is stored.
    async fn listen(&self, inbox: &Inbox) -> Result;
}

#[derive(Clone)]
pub struct Inbox {
    link: Arc<Link>,
    /// The task that shows the typing sign, for each chat that has one.
    typing: Arc<Mutex<HashMap<Chat, AbortOnDropHandle<()>>>>,
}

impl Inbox {
    pub(crate) fn new(link: Arc<Link>) -> Self {
        Self { link, typing: Arc::default() }
    }

    pub fn chats(&self) -> Chats<'_> {
        self.link.admin.chats()
    }

    pub fn warn(&self, what: impl std::fmt::Display) {
        self.link.warn(what);
    }

    /// Logs a message that is left out before its sender can be judged.
    pub fn skip(&self, place: &str, why: impl std::fmt::Display) {
        let what = format_args!("a message in {place} is ignored: {why}");
        tracing::info!("{}", log_line(&self.link.admin, &self.link.account, what));
    }

    /// A chat of this account. `group` is `None` for a direct message from `sender`.
    pub fn chat(&self, group: Option<String>, sender: &str) -> Chat {
        let (channel, account) = (self.link.account.channel, self.link.account.id.clone());
        let is_group = group.is_some();
        Chat {
            channel,
            account,
            id: group.unwrap_or_else(|| sender.into()),
            thread: None,
            is_group,
            has_threads: false,
        }
    }

    /// Takes a press as a message from the person who pressed, so that it has their authority and no more.
    pub async fn receive_press(&self, Press { envelope, id, sender_name, data }: Press) -> Result {
        if !data.starts_with(BUTTON_COMMAND) {
            self.skip(&envelope.chat.id, "it is a press of a button that is not creel's");
            return Ok(());
        }
        let content = Content { text: data, ..Content::default() };
        self.receive(Message { envelope, id: format!("press:{id}"), sender_name, content }).await
    }

    /// Once this has succeeded, the service may forget the message.
    pub async fn receive(&self, Message { envelope, id, sender_name, mut content }: Message) -> Result {
        if content.is_empty() {
            content.note("A message with nothing in it that creel can read", "");
        }
        let chat = envelope.chat.clone();
        let incoming = Incoming { envelope, id, sender_name, text: std::mem::take(&mut content.text) };
        let admitted = match self.chats().screen(incoming).await {
            Ok(Some(admitted)) => admitted,
            Err(error @ (creel_runtime::Error::Failed(_) | creel_runtime::Error::Unavailable(_))) => {
                return Err(error.into());
            }
            Ok(None) => return Ok(()),
            // Offering it again would change nothing, and would hold up every later message.
            Err(error) => {
                self.link.warn(error);
                return Ok(());
            }
        };
        for reference in std::mem::take(&mut content.references) {
            match self.link.service.look_up(&reference.message_id).await {
                Ok(found) => content.quote(reference.label, found),
                Err(fault) => content.note(&format!("{}, which could not be fetched: {fault}", reference.label), ""),
            }
        }
        let (mut files, mut notes) = (Vec::new(), content.notes);
        for (index, file) in content.files.iter().enumerate() {
            let fetched = if index < MAX_FILES {
                self.link.service.fetch(file).await
            } else {
                Err(Fault::refused(format_args!("a message may have {MAX_FILES} files")))
            };
            match fetched {
                Ok(bytes) => files.push(Upload { name: file.name.clone(), bytes }),
                Err(why) => {
                    notes.push(format!("[The file {:?} could not be fetched: {why}]", text::head(&file.name, 100)))
                }
            }
        }
        // A command is marked as seen before it runs, so neither a new login nor a shutdown may drop it in between.
        let admin = self.link.admin.clone();
        let accepting = tokio::spawn(async move {
            let _shutdown_waits = admin.process().delay_shutdown().await;
            admin.chats().accept(admitted, files, &notes).await
        });
        if let Some(ticket) = accepting.await.map_err(Fault::passing)?? {
            let task = AbortOnDropHandle::new(tokio::spawn(show_typing(self.link.clone(), chat.clone(), ticket)));
            let mut typing = self.typing.lock();
            typing.retain(|_, task| !task.is_finished());
            typing.insert(chat, task);
        }
        Ok(())
    }
}

async fn show_typing(link: Arc<Link>, chat: Chat, ticket: Ticket) {
    let show = async {
        while let Ok(Some(lasts)) = link.service.typing(&chat).await {
            if tokio::time::timeout(lasts, link.admin.runtime().wait(&ticket)).await.is_ok() {
                break;
            }
        }
    };
    let _ = tokio::time::timeout(MAX_TYPING, show).await;
}
