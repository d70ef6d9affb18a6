//! A message from outside.

use std::path::PathBuf;

use creel_core::{Chat, Message};
use tokio::sync::mpsc::UnboundedSender;

use crate::Event;
use crate::subscribers::Follower;

pub(crate) const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// A message for a session. Unless told otherwise it goes to the default agent's `main` session.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Request {
    pub(crate) message: String,
    pub(crate) agent: Option<String>,
    pub(crate) session: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) is_draft: bool,
    pub(crate) chat: Option<Chat>,
    pub(crate) is_from_non_owner: bool,
    pub(crate) files: Vec<Upload>,
    pub(crate) once: Option<String>,
    pub(crate) past: Vec<Message>,
    pub(crate) steers: bool,
    pub(crate) follower: Option<Follower>,
    pub(crate) traceparent: Option<String>,
}

/// A file that came with a message.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Upload {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Request {
    /// A request with this message, of at most 1 MiB.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// The agent's id.
    pub fn agent(self, id: impl Into<String>) -> Self {
        Self { agent: Some(id.into()), ..self }
    }

    /// A whole session key, or a name under the agent.
    pub fn session(self, key: impl Into<String>) -> Self {
        Self { session: Some(key.into()), ..self }
    }

    /// `provider/model`, for this request only.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// A folder in place of the agent's workspace, for this request only.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// Has the session work in its draft, where its changes to files wait for `creel merge` or `creel discard`. Its later
    /// requests work there too, until then.
    pub fn draft(self) -> Self {
        Self { is_draft: true, ..self }
    }
}

/// What only the command line, the gateway and the channels set.
#[doc(hidden)]
impl Request {
    /// The chat that it came from, which gets the replies.
    pub fn in_chat(self, chat: Chat, is_from_owner: bool) -> Self {
        Self { chat: Some(chat), is_from_non_owner: !is_from_owner, ..self }
    }

    /// A second request with this id stores nothing, and gets the first one's ticket.
    pub fn once(self, id: impl Into<String>) -> Self {
        Self { once: Some(id.into()), ..self }
    }

    /// The conversation so far, which counts only if the session is new.
    pub fn after(self, past: Vec<Message>) -> Self {
        Self { past, ..self }
    }

    pub fn files(self, files: Vec<Upload>) -> Self {
        Self { files, ..self }
    }

    /// The caller's W3C `traceparent`, whose trace the request's spans join.
    pub fn traceparent(self, traceparent: Option<String>) -> Self {
        Self { traceparent, ..self }
    }

    /// Lets the message join a turn that is under way.
    pub fn steering(self) -> Self {
        Self { steers: true, ..self }
    }

    /// Sends `events` every event of the session's turns for this request, and none of another's.
    pub fn tap(self, events: UnboundedSender<Event>) -> Self {
        Self { follower: Some(Follower { events, wants_whole_tree: false }), ..self }
    }
}
