//! The requests of a login. They pass the network layer, since a server chooses their addresses.

use std::sync::Arc;
use std::time::Duration;

use creel_core::Needs;
use creel_sandbox::Footprint;
use creel_sandbox::net::{Delivery, Stop};
use futures::TryStreamExt;
use http::header::ACCEPT;
use http::{Response, request};
use url::Url;

use crate::Access;
use crate::servers::definition::{is_loopback, is_safe_to_use};
use crate::servers::error::{ServerError, failed, quoted};
use crate::servers::http::body_of;
use crate::servers::opening::requests_under;

const MAX_ANSWER_BYTES: usize = 256 << 10;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Web<'a> {
    pub access: &'a Access,
    pub plugin: &'a str,
    /// The MCP server's address.
    pub server: &'a Url,
    pub footprint: &'a Footprint,
}

impl Web<'_> {
    pub async fn send(
        &self,
        url: &Url,
        request: request::Builder,
        content: Vec<u8>,
    ) -> Result<Response<Vec<u8>>, ServerError> {
        let rule = rule_for_login(self.server, url)?.parse().map_err(failed)?;
        let permit = self.access.authority.permit_for_remote_server(self.plugin, &Needs::default(), &[rule]);
        let requests = requests_under(self.access, Arc::new(permit), self.footprint);
        let delivery = Delivery::Streamed { upload_length: Some(content.len() as u64) };
        let request = request.uri(url.as_str()).header(ACCEPT, "application/json, text/event-stream");
        let exchange = async {
            let sent = requests.send(request.body(body_of(content)).map_err(failed)?, delivery).await;
            let response = sent.map_err(|stop| self.explain(stop, url))?;
            let ((head, mut body), mut whole) = (response.into_parts(), Vec::new());
            while let Some(piece) = body.try_next().await? {
                whole.extend_from_slice(&piece);
                if whole.len() > MAX_ANSWER_BYTES {
                    return Err(failed(format_args!("the answer from {} is over 256 KiB", quoted(url.as_str()))));
                }
            }
            Ok(Response::from_parts(head, whole))
        };
        let late = |_| failed(format_args!("{} gave no answer within 30 s", quoted(url.as_str())));
        tokio::time::timeout(LONGEST_WAIT, exchange).await.map_err(late)?
    }

    /// The agent's layer refuses a login only a private address, and the grant that it suggests would not help.
    fn explain(&self, stop: Stop, url: &Url) -> ServerError {
        match stop {
            Stop::Refused(refusal) if refusal.layer == format!("agent {}", self.access.authority.agent()) => {
                failed(format_args!(
                    "its login uses {}, a private address on another host than the server's; if it takes a key, \
                     install it with --secret",
                    quoted(url.as_str())
                ))
            }
            stop => stop.into(),
        }
    }
}

/// The network rule under which a login to `server` may reach `url`. `*` admits no private address, so a server cannot
/// point creel at another host of the user's network.
pub(super) fn rule_for_login(server: &Url, url: &Url) -> Result<String, ServerError> {
    if !is_safe_to_use(url) || (is_loopback(url) && !is_loopback(server)) {
        return Err(failed(format_args!("its login uses {}, which is no public https address", quoted(url.as_str()))));
    }
    let is_servers_host = url.host() == server.host() || is_loopback(url);
    Ok(if is_servers_host { url.origin().ascii_serialization() } else { "*".into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_reaches_its_servers_host_and_public_https_addresses() {
        let rule = |server: &str, url: &str| rule_for_login(&server.parse().unwrap(), &url.parse().unwrap()).ok();
        assert_eq!(rule("https://a.test/mcp", "https://a.test/token").as_deref(), Some("https://a.test"));
        assert_eq!(rule("https://a.test/mcp", "https://b.test/token").as_deref(), Some("*"));
        assert_eq!(rule("http://localhost:1/mcp", "http://127.0.0.1:2/").as_deref(), Some("http://127.0.0.1:2"));
        for url in ["http://a.test/token", "https://localhost/token", "javascript:alert(1)"] {
            assert_eq!(rule("https://a.test/mcp", url), None, "{url}");
        }
    }
}
