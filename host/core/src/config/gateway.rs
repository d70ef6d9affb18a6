//! `gateway`: where `creel serve` listens, and whom it answers.

use std::net::{IpAddr, Ipv4Addr};

use serde::Deserialize;
use url::Url;

use super::env::Credential;
use super::error::Result;
use super::location::Location;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Gateway {
    pub port: u16,
    pub bind: Bind,
    pub auth: Auth,
    pub control_ui: Console,
    pub http: Http,
    pub max_concurrent_requests: usize,
}

impl Default for Gateway {
    fn default() -> Self {
        Self {
            port: 18789,
            bind: Bind::LOOPBACK,
            auth: Auth::default(),
            control_ui: Console::default(),
            http: Http::default(),
            max_concurrent_requests: 1024,
        }
    }
}

impl Gateway {
    pub(super) fn check(&self, at: &Location<'_>) -> Result {
        at.within("maxConcurrentRequests", self.max_concurrent_requests, 1..=100_000)?;
        let are_origins =
            self.control_ui.allowed_origins.iter().all(|url| url.origin().is_tuple() && url.path() == "/");
        at.keys("controlUi.allowedOrigins").require(are_origins, "write origins like \"https://creel.example.org\"")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Bind(pub IpAddr);

impl Bind {
    pub const LOOPBACK: Self = Self(IpAddr::V4(Ipv4Addr::LOCALHOST));
}

impl TryFrom<String> for Bind {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        match text.as_str() {
            "loopback" => Ok(Self::LOOPBACK),
            "lan" => Ok(Self(Ipv4Addr::UNSPECIFIED.into())),
            address => address.parse().map(Self).map_err(|_| "write \"loopback\", \"lan\" or an IP address"),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Auth {
    pub mode: AuthMode,
    /// The bearer token. If there is none, the gateway makes one when it first starts.
    pub token: Option<Credential>,
}

impl Auth {
    /// The config's token, if it names one.
    pub fn reveal(&self) -> Result<Option<String>, String> {
        let Some(token) = &self.token else { return Ok(None) };
        let why = match token.reveal() {
            Ok(token) if !token.is_empty() => return Ok(Some(token)),
            Ok(_) => "it is empty".into(),
            Err(why) => why,
        };
        Err(format!("gateway.auth.token: {why}; set it, or remove the key to have one made"))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AuthMode {
    #[default]
    Token,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Console {
    pub enabled: bool,
    /// The names under which the gateway is reached, beside `localhost` and addresses.
    pub allowed_origins: Vec<Url>,
}

impl Default for Console {
    fn default() -> Self {
        Self { enabled: true, allowed_origins: Vec::new() }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Http {
    pub endpoints: Endpoints,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Endpoints {
    pub chat_completions: Switch,
    responses: Option<Switch>,
}

impl Endpoints {
    /// Both endpoints give the same access, so switching off chat completions switches off this one too, unless it is set.
    pub fn serves_responses(&self) -> bool {
        self.responses.as_ref().unwrap_or(&self.chat_completions).enabled
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Switch {
    pub enabled: bool,
}

impl Default for Switch {
    fn default() -> Self {
        Self { enabled: true }
    }
}
