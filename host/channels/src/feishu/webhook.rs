//! Feishu's events by HTTP. It has a port of its own, so that opening it to the internet opens nothing else.

use std::sync::Arc;
use std::time::Duration;

use aes::Aes256;
use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::{Json, Router};
use base64::Engine;
use creel_core::config::Webhook;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;

use super::event;
use crate::fault::{Fault, Result};
use crate::inbox::Inbox;
use crate::server::Server;

const MAX_BODY_BYTES: usize = 1 << 20;
/// For a request's headers, and again for its body.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: usize = 256;

struct Hook {
    inbox: Inbox,
    me: String,
    path: String,
    token: String,
    key: String,
}

pub(super) async fn listen(settings: &Webhook, inbox: &Inbox, me: String) -> Result {
    let reveal = |secret: &creel_core::config::Credential| {
        let value = secret.reveal().map_err(Fault::Login)?;
        if value.is_empty() {
            Err(Fault::Login("verificationToken and encryptKey cannot be empty".into()))
        } else {
            Ok(value)
        }
    };
    let (token, key) = (reveal(&settings.verification_token)?, reveal(&settings.encrypt_key)?);
    let hook = Hook { inbox: inbox.clone(), me, path: settings.path.clone(), token, key };
    let failed =
        |error| Fault::passing(format_args!("cannot listen on {}: {error}; set webhookPort", settings.address));
    let listener = tokio::net::TcpListener::bind(settings.address).await.map_err(failed)?;
    tracing::info!("Feishu's webhook is at http://{}{}", listener.local_addr().map_err(failed)?, settings.path);
    let app = Router::new().fallback(answer).with_state(Arc::new(hook));
    Server { app, patience: PATIENCE, stopping: CancellationToken::new() }.run(listener, || MAX_CONNECTIONS).await;
    Ok(())
}

async fn answer(State(hook): State<Arc<Hook>>, request: Request) -> std::result::Result<Json<Value>, StatusCode> {
    let (parts, body) = request.into_parts();
    if parts.method != Method::POST || parts.uri.path() != hook.path {
        return Err(StatusCode::NOT_FOUND);
    }
    let body = tokio::time::timeout(PATIENCE, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
    let body = body.map_err(|_| StatusCode::REQUEST_TIMEOUT)?.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
    // Every failure looks the same, so that nothing can be learnt about the key from how decryption fails.
    let event = hook.open(&parts.headers, &body).ok_or(StatusCode::UNAUTHORIZED)?;
    if is_challenge(&event) {
        return Ok(Json(json!({ "challenge": event["challenge"] })));
    }
    // Feishu hangs up after three seconds, which must not cut a download short.
    match tokio::spawn(async move { event::take(&hook.inbox, &hook.me, &event).await }).await {
        Ok(Ok(())) => Ok(Json(json!({}))),
        _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
    }
}

fn is_challenge(event: &Value) -> bool {
    event["type"] == "url_verification"
}

impl Hook {
    /// The event, if it is encrypted, holds the token, and is signed. Feishu does not sign its check of the URL.
    fn open(&self, headers: &HeaderMap, body: &[u8]) -> Option<Value> {
        let header = |name: &str| headers.get(name).map_or(&[][..], |value| value.as_bytes());
        let signed = [header("x-lark-request-timestamp"), header("x-lark-request-nonce"), self.key.as_bytes(), body];
        let signature = format!("{:x}", signed.iter().fold(Sha256::new(), Sha256::chain_update).finalize());
        let is_signed: bool = signature.as_bytes().ct_eq(header("x-lark-signature")).into();
        let sealed = serde_json::from_slice::<Value>(body).ok()?;
        let event: Value = serde_json::from_slice(&decrypt(&self.key, sealed["encrypt"].as_str()?)?).ok()?;
        let token = event["header"]["token"].as_str().or(event["token"].as_str())?;
        (bool::from(token.as_bytes().ct_eq(self.token.as_bytes())) && (is_signed || is_challenge(&event)))
            .then_some(event)
    }
}

/// AES-256-CBC under the key's SHA-256, with the IV in front.
fn decrypt(key: &str, sealed: &str) -> Option<Vec<u8>> {
    let bytes = base64::engine::general_purpose::STANDARD.decode(sealed).ok()?;
    let (iv, blocks) = bytes.split_at_checked(16)?;
    cbc::Decryptor::<Aes256>::new_from_slices(&Sha256::digest(key), iv).ok()?.decrypt_padded_vec::<Pkcs7>(blocks).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_example_in_feishus_docs_decrypts() {
        let sealed = "P37w+VZImNgPEO1RBhJ6RtKl7n6zymIbEG1pReEzghk=";
        assert_eq!(super::decrypt("test key", sealed).as_deref(), Some(&b"hello world"[..]));
    }
}
