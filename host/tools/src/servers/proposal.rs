//! The way from what the operator says of a server to a candidate for installation.
//!
//! Only the server knows its tools, so there are two steps of consent: to start or reach it, and then to its tools.

use std::sync::Arc;
use std::time::Instant;

use creel_core::{Home, Manifest, Needs, text};
use creel_sandbox::{Footprint, remove_tree};

use super::connection::Greeting;
use super::definition::{Code, Endpoint, Local, Remote, Server, is_safe_to_use, packages_of, rule_for};
use super::error::{ServerError, failed};
use super::fetching::fetch;
use super::listing::Listing;
use super::oauth::{self, LOGIN_FILE, Login};
use super::opening::{Visit, record, requests_under};
use crate::install::{Candidate, MAX_MANIFEST_BYTES};
use crate::programs::Starter;
use crate::{Access, Approval, Setup};

/// Leaves room for `_` and a tool's own name.
const MAX_NAME_BYTES: usize = 32;
const MAX_VERSION_BYTES: usize = 64;
/// The `tool` of the audit record of a trial.
const SERVER_INSTALL: &str = "server install";

/// What the operator says of a server.
pub struct ServerOffer {
    pub name: String,
    pub endpoint: Endpoint,
    pub needs: Needs,
    pub idle_seconds: u32,
}

/// A server that has not been started or reached yet. Dropping it removes what an installation did not keep.
pub struct Proposal {
    /// It has no tools.
    pub manifest: Manifest,
    pub server: Server,
    /// The installed version that it would replace.
    pub replaces: Option<Approval>,
    /// Set it after [`ServerError::Unauthorized`], and try again.
    pub login: Option<Login>,
    home: Home,
}

/// What a server said of itself.
pub struct Trial {
    pub candidate: Candidate,
    /// The tools that cannot be offered to a model, each with the reason.
    pub left_out: Vec<String>,
}

impl Proposal {
    pub fn new(setup: &Setup, offer: ServerOffer) -> Result<Self, ServerError> {
        let ServerOffer { name, endpoint, mut needs, idle_seconds } = offer;
        if name.len() > MAX_NAME_BYTES {
            return Err(failed(format_args!("a server's name may have at most {MAX_NAME_BYTES} characters")));
        }
        match &endpoint {
            Endpoint::Local(local) => add_keys(setup, local, &mut needs)?,
            Endpoint::Remote(remote) => check_remote(setup, remote, &needs)?,
        }
        if let Some(unknown) = needs.secrets.iter().find(|name| !setup.config.secrets.contains_key(*name)) {
            return Err(undefined(unknown));
        }
        let server = Server { endpoint, idle_seconds, protocol: String::new(), renamed: [].into(), fetched: None };
        let stored = serde_json::to_string(&server).map_err(failed)?;
        if setup.mask.masked(&stored) != stored {
            return Err(failed("its command, variables or address hold a secret of the config; use --key or --secret"));
        }
        let description = "An MCP server".into();
        let manifest = Manifest { name: name.to_ascii_lowercase(), description, needs, ..Manifest::default() };
        manifest.validate().map_err(failed)?;
        // Its trial runs with the `/data` of that name.
        setup.plugins.check_names(&Approval::of_server(manifest.clone(), server.clone())).map_err(failed)?;
        let replaces = setup.plugins.named(&manifest.name).map(|plugin| plugin.approval.clone());
        Ok(Self { manifest, server, replaces, login: None, home: setup.config.home.clone() })
    }

    /// Whether it differs from what the operator has consented to start or reach already.
    pub fn needs_consent(&self) -> bool {
        let Some(Approval { manifest, server: Some(server), .. }) = &self.replaces else { return true };
        server.endpoint != self.server.endpoint || !self.manifest.needs.is_within(&manifest.needs)
    }

    /// Starts or reaches the server under `access`, and asks for its tools. Nothing is installed.
    ///
    /// A local server reads the agent's files, so `has_network` is only for an agent that is to have it.
    pub async fn try_out(&mut self, access: &Access, has_network: bool) -> Result<Trial, ServerError> {
        let (began, footprint) = (Instant::now(), Footprint::default());
        let listed = self.list_tools(access, has_network, &footprint).await;
        let effects = footprint.take();
        let refusals: String = effects.refusals.iter().take(3).map(|refusal| format!("\n{refusal}")).collect();
        record(access, &self.manifest.name, SERVER_INSTALL, began, listed.is_ok(), effects)?;
        let (Listing { tools, renamed, left_out }, (protocol, version)) = listed.map_err(|error| match error {
            ServerError::Ended(cause) | ServerError::Failed(cause) => failed(cause + &refusals),
            error => error,
        })?;
        if tools.is_empty() {
            return Err(failed(format_args!("it has no tool that can be used. Left out: {}", text::listed(left_out))));
        }
        let version = text::head(&text::one_line(&access.setup.mask.masked(version)), MAX_VERSION_BYTES).into();
        let manifest = Manifest { version, tools, ..self.manifest.clone() };
        manifest.validate().map_err(failed)?;
        if serde_json::to_vec(&manifest).map_err(failed)?.len() > MAX_MANIFEST_BYTES {
            return Err(failed("its tools are over the limit of 1 MiB"));
        }
        let approval = Approval::of_server(manifest, Server { protocol, renamed, ..self.server.clone() });
        let files = self.login.iter().map(|login| (LOGIN_FILE.into(), login.to_bytes().into())).collect();
        Ok(Trial { candidate: Candidate::new(&access.setup, approval, files), left_out })
    }

    /// Also returns the version of MCP that the server speaks, and its own.
    async fn list_tools(
        &mut self,
        access: &Access,
        has_network: bool,
        footprint: &Footprint,
    ) -> Result<(Listing, (String, String)), ServerError> {
        self.home.create().map_err(failed)?;
        if let Endpoint::Local(Local { code: Code::Package(package), .. }) = &self.server.endpoint {
            self.server.fetched = Some(fetch(access, &self.manifest.name, package, footprint).await?);
        }
        let Self { manifest, server, .. } = &*self;
        let permit = server.permit(manifest, &access.authority_for_programs());
        let permit = permit.ok_or_else(|| failed("it cannot run under this agent's grants"))?;
        let permit = Arc::new(match server.endpoint {
            Endpoint::Remote(_) => permit.with_secrets(&manifest.needs.secrets),
            Endpoint::Local(_) => permit.for_trial(has_network),
        });
        let requests = requests_under(access, permit.clone(), footprint);
        let starter = Starter::Installer { name: manifest.name.clone() };
        let visit = Visit { access, manifest, server, permit, starter, footprint, requests };
        let list = async {
            let token = match &self.login {
                Some(login) => Some(login.access_token().into()),
                None => oauth::token(&visit).await?,
            };
            let connection = match visit.open(Greeting::Discover, token).await {
                Err(ServerError::Ended(_)) => visit.open(Greeting::Initialize, None).await?,
                opened => opened?,
            };
            let listed = connection.list_tools(&manifest.name).await;
            let versions = connection.versions();
            connection.close("the server was stopped, because it has listed its tools").await;
            Ok((listed?, versions))
        };
        visit.in_time(list).await
    }
}

impl Drop for Proposal {
    fn drop(&mut self) {
        let (home, name) = (&self.home, &self.manifest.name);
        let folder = home.plugins().join(name);
        let mut unused = packages_of(home, name);
        match Approval::read(&folder, name) {
            Ok(Approval { server, .. }) => {
                let in_use = server.and_then(|server| server.package_folder(home));
                unused.retain(|package| Some(package) != in_use.as_ref());
            }
            // The next plugin of that name would inherit it.
            Err(_) if !folder.exists() => unused.push(home.plugin_data(name)),
            Err(_) => {}
        }
        for folder in unused.iter().filter(|folder| folder.exists()) {
            if let Err(error) = remove_tree(folder) {
                tracing::warn!("cannot remove {}: {error}", folder.display());
            }
        }
    }
}

/// A stand-in is of use only with its secret, and with the site that the secret is for.
fn add_keys(setup: &Setup, local: &Local, needs: &mut Needs) -> Result<(), ServerError> {
    for name in local.keys.values() {
        let secret = setup.config.secrets.get(name).ok_or_else(|| undefined(name))?;
        let site: creel_core::rules::NetRule = secret.send_to.ascii_serialization().parse().map_err(failed)?;
        if !needs.net.iter().any(|rule| rule.overlaps(&site)) {
            needs.net.push(site);
        }
        if !needs.secrets.contains(name) {
            needs.secrets.push(name.clone());
        }
    }
    Ok(())
}

fn check_remote(setup: &Setup, Remote { url, headers }: &Remote, needs: &Needs) -> Result<(), ServerError> {
    if !is_safe_to_use(url) {
        return Err(failed("a remote server's address must be https, or http on this machine"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(failed("its address holds a login; define that as a secret, and pass --secret"));
    }
    rule_for(url).map_err(failed)?;
    if !(needs.read.is_empty() && needs.write.is_empty() && needs.net.is_empty()) {
        return Err(failed("a remote server reaches none of your files or sites; leave out --read, --write and --net"));
    }
    for (name, value) in headers {
        if http::HeaderName::try_from(name).is_err() || http::HeaderValue::try_from(value).is_err() {
            return Err(failed(format_args!("its header {:?} cannot be sent", text::shorten(name, 80))));
        }
    }
    for name in &needs.secrets {
        if setup.config.secrets.get(name).is_some_and(|secret| secret.send_to != url.origin()) {
            let origin = url.origin().ascii_serialization();
            return Err(failed(format_args!("secrets.{name}.sendTo is not {origin}, so it would never be sent")));
        }
    }
    Ok(())
}

fn undefined(secret: &str) -> ServerError {
    let secret = text::shell_word(secret);
    failed(format_args!("the config has no such secret; define secrets.{secret}: {{ value, sendTo, header }} there"))
}
