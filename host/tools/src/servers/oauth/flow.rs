//! The authorization code flow, with PKCE.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use creel_sandbox::Footprint;
use http::Request;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;
use uuid::Uuid;

use super::callback::Callback;
use super::discovery::{Discovered, Provider, discover};
use super::login::{Client, Login, NoToken};
use super::web::{Web, rule_for_login};
use crate::Access;
use crate::servers::error::{ServerError, failed, quoted};

const WAIT_FOR_USER: Duration = Duration::from_secs(600);

/// A login that waits for the user to open [`Self::address`].
pub struct PendingLogin {
    pub address: Url,
    plugin: String,
    server: Url,
    provider: Provider,
    client: Client,
    callback: Callback,
    state: String,
    verifier: String,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

impl PendingLogin {
    /// `client_id` is for an authorization server at which creel cannot register itself.
    pub async fn begin(
        access: &Access,
        plugin: &str,
        server: &Url,
        client_id: Option<String>,
    ) -> Result<Self, ServerError> {
        let web = Web { access, plugin, server, footprint: &Footprint::default() };
        let Discovered { provider, resource, scope } = discover(&web).await?;
        // The user is about to open it.
        rule_for_login(server, &provider.authorization_endpoint)?;
        let callback = Callback::listen().await.map_err(|error| failed(format_args!("cannot open a port: {error}")))?;
        let registered = match client_id {
            Some(client_id) => Registered { client_id, client_secret: None, token_endpoint_auth_method: None },
            None => register(&web, &provider, &callback.address, scope.as_deref()).await?,
        };
        let method = registered.token_endpoint_auth_method.as_deref();
        let client = Client {
            id: registered.client_id,
            secret: registered.client_secret.filter(|_| method != Some("none")),
            posts_secret: method == Some("client_secret_post"),
            token_endpoint: provider.token_endpoint.clone(),
            resource,
        };
        let (state, verifier) = (random_text(), random_text());
        let mut address = provider.authorization_endpoint.clone();
        address
            .query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &client.id)
            .append_pair("redirect_uri", &callback.address)
            .append_pair("state", &state)
            .append_pair("code_challenge", &URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier)))
            .append_pair("code_challenge_method", "S256")
            .append_pair("resource", &client.resource)
            .extend_pairs(scope.map(|scope| ("scope", scope)));
        Ok(Self { address, plugin: plugin.into(), server: server.clone(), provider, client, callback, state, verifier })
    }

    /// Waits for the user's browser to come back, and fetches the tokens.
    pub async fn finish(self, access: &Access) -> Result<Login, ServerError> {
        let Self { plugin, server, provider, client, callback, state, verifier, .. } = self;
        let query = tokio::time::timeout(WAIT_FOR_USER, callback.receive(&state)).await.ok().flatten();
        let query = query.ok_or_else(|| failed("nobody logged in within 10 minutes"))?;
        // A code from another authorization server must not be shown to this one (RFC 9207).
        let is_from_provider = match query.get("iss") {
            Some(issuer) => *issuer == provider.issuer,
            None => !provider.authorization_response_iss_parameter_supported,
        };
        if !is_from_provider {
            return Err(failed("the login came back from another authorization server than the one that was asked"));
        }
        let Some(code) = query.get("code") else {
            let words = query.get("error_description").or(query.get("error")).map_or("", String::as_str);
            return Err(failed(format_args!("the login was turned down: {}", quoted(words))));
        };
        if !query.contains_key("iss") && !provider.owns_its_login_page() {
            return Err(failed(format_args!(
                "the login at {} did not name its issuer (`iss`), so its code may not be meant for {}, and was not \
                 sent there; if the server takes a key, install it with --secret",
                quoted(&provider.authorization_endpoint.origin().ascii_serialization()),
                quoted(&provider.token_endpoint.origin().ascii_serialization())
            )));
        }
        let web = Web { access, plugin: &plugin, server: &server, footprint: &Footprint::default() };
        let proof = [("code", code.as_str()), ("code_verifier", &verifier), ("redirect_uri", &callback.address)];
        Login::issue(&web, client, "authorization_code", &proof).await.map_err(|why| match why {
            NoToken::Denied(cause) => failed(cause),
            NoToken::Failed(error) => error,
        })
    }
}

/// Dynamic client registration (RFC 7591).
async fn register(
    web: &Web<'_>,
    provider: &Provider,
    callback: &str,
    scope: Option<&str>,
) -> Result<Registered, ServerError> {
    let fix = "register a public client there for http://127.0.0.1/callback, and pass --client-id";
    let Some(endpoint) = &provider.registration_endpoint else {
        return Err(failed(format_args!("its authorization server lets no client register itself; {fix}")));
    };
    let mut client = json!({
        "client_name": "creel",
        "application_type": "native",
        "redirect_uris": [callback],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    if let Some(scope) = scope {
        client["scope"] = scope.into();
    }
    let request = Request::post("/").header(CONTENT_TYPE, "application/json");
    let answer = web.send(endpoint, request, client.to_string().into()).await?;
    serde_json::from_slice(answer.body()).ok().filter(|_| answer.status().is_success()).ok_or_else(|| {
        let words = quoted(&String::from_utf8_lossy(answer.body()));
        failed(format_args!("its authorization server did not register creel, and said {words}; {fix}"))
    })
}

/// 244 random bits from the system's generator.
fn random_text() -> String {
    format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}
