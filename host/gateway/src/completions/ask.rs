//! What a client asks through either API, as a request to an agent.

use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use creel_admin::Upload;
use creel_core::{Content, Message, Part, Reply, Sender, text};
use creel_runtime::Request;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Failure, Result};
use crate::headers::{AGENT_HEADER, SESSION_HEADER, header, traceparent};

const MAX_MESSAGES: usize = 10_000;
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_FILES: usize = 8;

pub struct Ask {
    pub model: String,
    pub messages: Vec<ClientMessage>,
    /// Front ends also put objects here, which name no session.
    pub user: Value,
    /// The session of the response that this one follows.
    pub continues: Option<String>,
    pub tool_choice: Value,
    /// The `type` of the format that the reply should have.
    pub format: Value,
}

pub fn default_model() -> String {
    "openclaw".into()
}

#[derive(Deserialize, JsonSchema)]
pub struct ClientMessage {
    pub role: Role,
    pub content: Option<Body>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    /// The result of one of the client's own tools, from a part of the conversation that another model held.
    #[serde(alias = "function")]
    Tool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "content must be a string, or a list of text, picture and file parts")]
pub enum Body {
    Text(String),
    Parts(Vec<BodyPart>),
}

/// The parts of both APIs. Pictures and files are `data:` URLs in base64, since the host fetches nothing on a client's word.
#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum BodyPart {
    #[serde(alias = "input_text", alias = "output_text")]
    Text {
        text: String,
    },
    Refusal {
        refusal: String,
    },
    #[serde(alias = "input_image")]
    ImageUrl {
        image_url: Option<PictureUrl>,
    },
    File {
        file: File,
    },
    InputFile(File),
    #[serde(other)]
    Other,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum PictureUrl {
    Bare(String),
    Wrapped { url: String },
}

#[derive(Deserialize, JsonSchema)]
pub struct File {
    filename: Option<String>,
    file_data: Option<String>,
}

/// The media type and the base64 of a `data:` URL.
fn data_of(url: &str) -> Option<(&str, &str)> {
    url.strip_prefix("data:")?.split_once(";base64,")
}

impl BodyPart {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Text { text } | Self::Refusal { refusal: text } => Some(text),
            _ => None,
        }
    }

    fn picture(&self) -> Option<(&str, &str)> {
        let Self::ImageUrl { image_url: Some(PictureUrl::Bare(url) | PictureUrl::Wrapped { url }) } = self else {
            return None;
        };
        data_of(url).filter(|(kind, _)| kind.starts_with("image/"))
    }

    /// For a part that is not text.
    fn upload(&self) -> Result<Upload> {
        let (name, data, complaint) = match self {
            Self::ImageUrl { .. } => {
                let (kind, data) = self.picture().unzip();
                (kind.unwrap_or_default().replace('/', "."), data, "an image_url must be a data: URL in base64")
            }
            Self::File { file } | Self::InputFile(file) => {
                let data = file.file_data.as_deref().map(|data| data_of(data).map_or(data, |(_, data)| data));
                (file.filename.clone().unwrap_or("file".into()), data, "a file must come as file_data, in base64")
            }
            _ => (String::new(), None, "a message may hold only text, pictures and files"),
        };
        let bytes = data.and_then(|data| base64::engine::general_purpose::STANDARD.decode(data).ok());
        Ok(Upload { name, bytes: bytes.ok_or_else(|| Failure::bad_request(complaint))? })
    }
}

impl ClientMessage {
    fn parts(&self) -> &[BodyPart] {
        if let Some(Body::Parts(parts)) = &self.content { parts } else { &[] }
    }

    fn attachments(&self) -> impl Iterator<Item = &BodyPart> {
        self.parts().iter().filter(|part| part.text().is_none())
    }

    fn text(&self) -> String {
        let text = match &self.content {
            Some(Body::Text(text)) => text.clone(),
            _ => self.parts().iter().filter_map(BodyPart::text).collect::<Vec<_>>().join("\n"),
        };
        match self.role {
            Role::System if !text.trim().is_empty() => format!("[Instructions from the client]\n{text}"),
            Role::Tool => format!("[Result of one of the client's tools]\n{text}"),
            _ => text,
        }
    }

    /// As an earlier message of the session. Its pictures stay, and any other attachment is told of.
    fn as_past(&self) -> Option<Message> {
        let text = self.text();
        if self.role == Role::Assistant {
            let is_blank = text.trim().is_empty();
            return (!is_blank)
                .then(|| Message::Assistant(Reply { parts: vec![Part::Text(text)], ..Reply::default() }));
        }
        let image = |(kind, data): (&str, &str)| Content::Image { data: data.into(), mime_type: kind.into() };
        let images: Vec<Content> = self.attachments().filter_map(BodyPart::picture).map(image).collect();
        let is_whole = images.len() == self.attachments().count();
        let is_blank = text.trim().is_empty() && images.is_empty() && is_whole;
        let mut message = Message::User { text, sender: Sender::Requester, images };
        if !is_whole {
            message.add_note("An attachment of this earlier message is not available.");
        }
        (!is_blank).then_some(message)
    }
}

impl Ask {
    pub fn into_request(self, headers: &HeaderMap) -> Result<Request> {
        self.check()?;
        // The new part begins with the first user's message that has had no answer.
        let last_answer =
            self.messages.iter().rposition(|message| matches!(message.role, Role::Assistant | Role::Tool));
        let mut unanswered = last_answer.map_or(0, |position| position + 1)..self.messages.len();
        let first_new = unanswered.find(|position| self.messages[*position].role == Role::User);
        let first_new = first_new.ok_or_else(|| Failure::bad_request("the last message must be the user's"))?;
        // A client that names an earlier response repeats nothing, so all that it sends is new.
        let (past, new) = self.messages.split_at(if self.continues.is_some() { 0 } else { first_new });

        let text = new.iter().map(ClientMessage::text).collect::<Vec<_>>().join("\n\n");
        if text.len() > MAX_TEXT_BYTES {
            let advice = "a message may have at most 1 MiB; put more in a file in the workspace";
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, advice));
        }
        let files: Vec<Upload> =
            new.iter().flat_map(ClientMessage::attachments).map(BodyPart::upload).collect::<Result<_>>()?;
        if files.len() > MAX_FILES {
            return Err(Failure::bad_request("a message may have at most 8 pictures and files"));
        }
        let mut past: Vec<Message> = past.iter().filter_map(ClientMessage::as_past).collect();
        // Some providers refuse a conversation that the assistant begins.
        if matches!(past.first(), Some(Message::Assistant(_))) {
            past.insert(0, Message::user("(The conversation begins.)"));
        }

        let mut request = Request::new(text).session(self.session(headers)?).after(past).files(files);
        if let Some(agent) = header(headers, AGENT_HEADER)?.or(agent_of(&self.model)?) {
            request = request.agent(agent);
        }
        Ok(request.traceparent(traceparent(headers)))
    }

    /// Refuses what an agent cannot honour. A client may still offer tools, which go unused.
    fn check(&self) -> Result<()> {
        let forces_a_tool = self.tool_choice == "required"
            || (self.tool_choice.is_object() && self.tool_choice["type"] != "allowed_tools");
        let complaint = if forces_a_tool {
            "an agent uses its own tools, and cannot be made to call the client's; leave `tool_choice` out"
        } else if !self.format.is_null() && self.format != "text" {
            "an agent's reply is text; ask for no other format"
        } else if self.messages.len() > MAX_MESSAGES {
            "a request may have at most 10,000 messages"
        } else {
            return Ok(());
        };
        Err(Failure::bad_request(complaint))
    }

    fn session(&self, headers: &HeaderMap) -> Result<String> {
        let named = self.continues.clone().or(header(headers, SESSION_HEADER)?);
        let user = self.user.as_str().filter(|user| !user.trim().is_empty()).map(|user| format!("openai-user:{user}"));
        Ok(named.or(user).unwrap_or_else(|| format!("openai:{}", uuid::Uuid::new_v4())))
    }
}

/// `None` is the default agent.
fn agent_of(model: &str) -> Result<Option<String>> {
    match model.split_once(['/', ':']).unwrap_or((model, "")) {
        ("creel" | "openclaw", "") | ("openclaw", "default") => Ok(None),
        ("creel" | "openclaw" | "agent", id) => Ok(Some(id.into())),
        _ => {
            let advice = format!(
                "the model {:?} names no agent; write creel/<agent>, as /v1/models lists them",
                text::head(model, 80)
            );
            Err(Failure::new(StatusCode::NOT_FOUND, advice))
        }
    }
}
