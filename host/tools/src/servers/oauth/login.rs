//! A login to a remote server: `plugins/<name>/login.json`. Its fields are never renamed.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use creel_core::Mask;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::web::Web;
use crate::install::put_file;
use crate::servers::error::{ServerError, failed, quoted};

pub(crate) const LOGIN_FILE: &str = "login.json";
const VERSION: u32 = 1;
/// A token is renewed this long before it expires, so that it outlasts the start of a call.
const MARGIN_SECONDS: u64 = 30;

/// It has no `Debug`, since it holds secrets.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    v: u32,
    /// The only address that the access token is sent to.
    server: Url,
    client: Client,
    access_token: String,
    refresh_token: Option<String>,
    /// In seconds since 1970.
    expires_at: Option<u64>,
}

/// creel, as one authorization server knows it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Client {
    pub id: String,
    pub secret: Option<String>,
    /// Whether the secret goes in the form, and not in a header.
    pub posts_secret: bool,
    pub token_endpoint: Url,
    pub resource: String,
}

#[derive(Deserialize)]
struct Issued {
    access_token: String,
    refresh_token: Option<String>,
    /// Some servers send a number, and some a string.
    #[serde(default)]
    expires_in: Value,
}

/// Why no token was issued.
pub(super) enum NoToken {
    /// The authorization server has turned the grant down, in these words.
    Denied(String),
    Failed(ServerError),
}

impl Login {
    /// The login in a plugin's folder, if it has one for `server`.
    pub(super) fn read(folder: &Path, server: &Url) -> Result<Option<Self>, ServerError> {
        let bytes = match std::fs::read(folder.join(LOGIN_FILE)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| failed(format_args!("its {LOGIN_FILE} cannot be read: {error}")))?,
        };
        // A file that is damaged is as good as none: logging in again replaces it.
        let login = serde_json::from_slice::<Self>(&bytes).ok();
        Ok(login.filter(|login| login.v == VERSION && login.server == *server))
    }

    /// Writes it into the folder of an installed plugin.
    pub fn save(&self, folder: &Path) -> Result<(), ServerError> {
        let written = put_file(folder, LOGIN_FILE, &self.to_bytes());
        written.map_err(|error| failed(format_args!("cannot write to {}: {error}", folder.display())))
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).unwrap_or_default()
    }

    pub(crate) fn access_token(&self) -> &str {
        &self.access_token
    }

    pub(super) fn is_due_for_renewal(&self) -> bool {
        self.refresh_token.is_some() && self.expires_at.is_some_and(|end| end <= now() + MARGIN_SECONDS)
    }

    pub(super) async fn renewed(self, web: &Web<'_>) -> Result<Self, NoToken> {
        let token = self.refresh_token.ok_or_else(|| NoToken::Denied("it gave no refresh token".into()))?;
        let mut renewed = Self::issue(web, self.client, "refresh_token", &[("refresh_token", &token)]).await?;
        renewed.refresh_token.get_or_insert(token);
        Ok(renewed)
    }

    /// Trades `proof`, which is a code or a refresh token, for tokens.
    pub(super) async fn issue(
        web: &Web<'_>,
        client: Client,
        grant_type: &str,
        proof: &[(&str, &str)],
    ) -> Result<Self, NoToken> {
        let mut fields = vec![("grant_type", grant_type), ("client_id", &client.id), ("resource", &client.resource)];
        fields.extend(proof);
        let mut request = Request::post("/").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        match &client.secret {
            Some(secret) if client.posts_secret => fields.push(("client_secret", secret)),
            Some(secret) => {
                let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                let pair = STANDARD.encode(format!("{}:{}", encoded(&client.id), encoded(secret)));
                request = request.header(AUTHORIZATION, format!("Basic {pair}"));
            }
            None => {}
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let answer = web.send(&client.token_endpoint, request, form.into()).await.map_err(NoToken::Failed)?;
        let status = answer.status();
        if !status.is_success() {
            let mask = Mask::new(proof.iter().map(|(_, value)| value.to_string()).chain(client.secret));
            let words = quoted(&mask.masked(String::from_utf8_lossy(answer.body())));
            let cause = format!("its authorization server answered with status {status} and {words}");
            let is_denied = matches!(status, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED);
            return Err(if is_denied { NoToken::Denied(cause) } else { NoToken::Failed(failed(cause)) });
        }
        let issued =
            serde_json::from_slice::<Issued>(answer.body()).ok().filter(|issued| is_token(&issued.access_token));
        let Issued { access_token, refresh_token, expires_in } =
            issued.ok_or_else(|| NoToken::Failed(failed("its authorization server sent no usable token")))?;
        let life = expires_in.as_u64().or_else(|| expires_in.as_str()?.parse().ok());
        let expires_at = life.map(|seconds| now().saturating_add(seconds));
        Ok(Self { v: VERSION, server: web.server.clone(), client, access_token, refresh_token, expires_at })
    }
}

fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
