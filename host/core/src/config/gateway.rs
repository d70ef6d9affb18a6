//! `gateway`: where `creel serve` listens, and whom it answers.

use std::net::{IpAddr, Ipv4Addr};

use serde::Deserialize;
use url::Url;

use super::Credential;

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
        let (auth, control_ui, http) = Default::default();
        Self { port: 18789, bind: Bind::LOOPBACK, auth, control_ui, http, max_concurrent_requests: 1024 }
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
    /// If there is none, the first start makes one.
    pub token: Option<Credential>,
}

impl Auth {
    /// The config's token, if it names one.
    pub fn reveal(&self) -> Result<Option<String>, String> {
        let usable = |token: String| if token.is_empty() { Err("it is empty".into()) } else { Ok(token) };
        let token = self.token.as_ref().map(|token| token.reveal().and_then(usable)).transpose();
        token.map_err(|why| format!("gateway.auth.token: {why}; set it, or remove the key to have one made"))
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
