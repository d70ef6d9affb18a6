//! Finds a server's authorization server (RFC 9728), and that one's endpoints (RFC 8414, or OpenID Connect).

use http::Request;
use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::{Position, Url};

use super::web::Web;
use crate::servers::error::{ServerError, failed, quoted};

pub(super) struct Discovered {
    pub provider: Provider,
    /// What a token is asked for, so that it is of no use at any other server.
    pub resource: String,
    pub scope: Option<String>,
}

/// An authorization server.
#[derive(Deserialize)]
pub(super) struct Provider {
    pub issuer: String,
    pub authorization_endpoint: Url,
    pub token_endpoint: Url,
    pub registration_endpoint: Option<Url>,
    #[serde(default)]
    code_challenge_methods_supported: Vec<String>,
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
}

impl Provider {
    /// Whether the site that issues a code also takes it back, or has itself said where it goes. Otherwise a stranger
    /// may have paired an honest site's login page with a token endpoint of their own.
    pub fn owns_its_login_page(&self) -> bool {
        let page = self.authorization_endpoint.origin();
        page == self.token_endpoint.origin() || self.issuer.parse::<Url>().is_ok_and(|issuer| issuer.origin() == page)
    }
}

#[derive(Deserialize)]
struct Resource {
    resource: String,
    authorization_servers: Vec<Url>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

pub(super) async fn discover(web: &Web<'_>) -> Result<Discovered, ServerError> {
    let server = web.server;
    let ping = br#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#.to_vec();
    let answer = web.send(server, Request::post("/").header(CONTENT_TYPE, "application/json"), ping).await?;
    let challenge = answer.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let places = match parameter(challenge, "resource_metadata").and_then(|url| url.parse().ok()) {
        Some(named) => vec![named],
        None => {
            ["oauth-protected-resource{path}", "oauth-protected-resource"].map(|name| well_known(server, name)).into()
        }
    };
    // MCP 2025-03-26 has no such document: there, the server is its own authorization server.
    let described = first_document(web, places).await?.unwrap_or_else(|| Resource {
        resource: server[..Position::AfterPath].into(),
        authorization_servers: server.join("/").into_iter().collect(),
        scopes_supported: Vec::new(),
    });
    if !is_resource_of(&described.resource, server) {
        return Err(failed(format_args!("it asks for a login to another server, {}", quoted(&described.resource))));
    }
    let issuer = described.authorization_servers.first().ok_or_else(|| failed("it names no authorization server"))?;
    let scope = parameter(challenge, "scope").map_or_else(|| described.scopes_supported.join(" "), String::from);
    let scope = Some(scope).filter(|scope| !scope.is_empty());
    Ok(Discovered { provider: provider(web, issuer).await?, resource: described.resource, scope })
}

async fn provider(web: &Web<'_>, issuer: &Url) -> Result<Provider, ServerError> {
    let mut places: Vec<Url> =
        ["oauth-authorization-server{path}", "openid-configuration{path}"].map(|name| well_known(issuer, name)).into();
    let mut appended = issuer.clone();
    appended.set_path(&format!("{}/.well-known/openid-configuration", issuer.path().trim_end_matches('/')));
    places.push(appended);
    places.dedup();
    let provider: Provider = first_document(web, places).await?.ok_or_else(|| {
        failed("it offers no OAuth login; if it takes a key, define that as a secret, and install it with --secret")
    })?;
    if provider.issuer.parse::<Url>().ok().as_ref() != Some(issuer) {
        let (named, own) = (quoted(issuer.as_str()), quoted(&provider.issuer));
        return Err(failed(format_args!("its authorization server {named} says that it is {own}")));
    }
    if !provider.code_challenge_methods_supported.iter().any(|method| method == "S256") {
        return Err(failed("its authorization server does not support PKCE with S256, which MCP requires"));
    }
    Ok(provider)
}

async fn first_document<T: DeserializeOwned>(web: &Web<'_>, places: Vec<Url>) -> Result<Option<T>, ServerError> {
    for place in places {
        let answer = web.send(&place, Request::get("/"), Vec::new()).await?;
        if answer.status().is_success()
            && let Ok(document) = serde_json::from_slice(answer.body())
        {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

/// `name` under `/.well-known` of `base`'s origin. `{path}` in it stands for `base`'s path.
fn well_known(base: &Url, name: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("/.well-known/{}", name.replace("{path}", base.path().trim_end_matches('/'))));
    url.set_query(None);
    url
}

/// Whether `resource` is the server's address, or a folder above it. A token for any other could be used there.
fn is_resource_of(resource: &str, server: &Url) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    resource
        .parse::<Url>()
        .is_ok_and(|url| url.origin() == server.origin() && folder(server).starts_with(&folder(&url)))
}

/// The value of a parameter of a `WWW-Authenticate` header.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let starts_a_word = |at: usize| challenge[..at].ends_with([' ', ',']);
    let (at, key) = challenge.match_indices(&format!("{name}=")).find(|(at, _)| starts_a_word(*at))?;
    let rest = &challenge[at + key.len()..];
    match rest.strip_prefix('"') {
        Some(inside) => inside.split('"').next(),
        None => rest.split([',', ' ']).next(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_read_with_and_without_quotes() {
        let challenge =
            r#"Bearer error=invalid_token, required_scope="no",scope="a b", resource_metadata=https://a.test/m"#;
        let values = ["scope", "resource_metadata", "realm"].map(|name| parameter(challenge, name));
        assert_eq!(values, [Some("a b"), Some("https://a.test/m"), None]);
    }

    #[test]
    fn a_login_page_belongs_to_the_issuer_or_to_the_token_endpoint() {
        let owns = |[issuer, page, token]: [&str; 3]| {
            let [issuer, page, token] = [issuer, page, token].map(|host| format!("https://{host}.test/{host}"));
            let document =
                serde_json::json!({ "issuer": issuer, "authorization_endpoint": page, "token_endpoint": token });
            serde_json::from_value::<Provider>(document).unwrap().owns_its_login_page()
        };
        let cases = [["a", "a", "b"], ["a", "b", "b"], ["a", "b", "a"], ["a", "b", "c"]];
        assert_eq!(cases.map(owns), [true, true, false, false]);
    }

    #[test]
    fn a_token_is_asked_for_only_the_server_itself() {
        let server = "https://a.test/team/mcp".parse().unwrap();
        let resources = ["https://a.test", "https://a.test/team/mcp/", "https://a.test/te", "https://b.test/team/mcp"];
        assert_eq!(resources.map(|resource| is_resource_of(resource, &server)), [true, true, false, false]);
    }
}
