//! `creel plugin install --mcp`, and `creel plugin login`.

use clap::Args;
use creel_admin::servers::{Endpoint, Installer, Proposal, ServerError, ServerSource, ServerTerms, Trial, offers};
use creel_admin::{Admin, Terms};
use creel_core::AgentId;
use creel_core::text::one_line;
use creel_runtime::{Error, Options};
use reqwest::Url;

use super::consent::{consents, describe_server, install};
use crate::outcome::Result;
use crate::output::{note, say};

const HEADING: &str = "For an MCP server";
const IDLE_SECONDS: u32 = 300;

#[derive(Args)]
pub struct ServerFlags {
    /// Install an MCP server: a URL, a JSON file with `mcpServers`, or the command after `--`.
    #[arg(long, conflicts_with_all = ["digest", "policy"], help_heading = HEADING)]
    pub mcp: bool,
    /// A variable for a local server.
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair, requires = "mcp", help_heading = HEADING)]
    env: Vec<(String, String)>,
    /// A variable that gets a stand-in for a secret. The proxy adds the real one to the server's requests.
    #[arg(long, value_name = "NAME=SECRET", value_parser = pair, requires = "mcp", help_heading = HEADING)]
    key: Vec<(String, String)>,
    /// Where the package of an `npx` or `uvx` command is fetched from, in place of npm or PyPI.
    #[arg(long, value_name = "URL", requires = "mcp", help_heading = HEADING)]
    registry: Option<Url>,
    /// Stop it after this long without a call. The default is 300.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), requires = "mcp", help_heading = HEADING)]
    idle_seconds: Option<u32>,
    /// The id of an OAuth client that you registered, where creel cannot register itself.
    #[arg(long, value_name = "ID", requires = "mcp", conflicts_with_all = ["command", "secret"], help_heading = HEADING)]
    client_id: Option<String>,
    /// The command that starts a local MCP server.
    #[arg(last = true, requires = "mcp", conflicts_with = "source")]
    command: Vec<String>,
}

fn pair(text: &str) -> std::result::Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("it has no `=`")
}

/// Installs each server that `source`, or the command, names. It stops at the first that fails.
pub async fn install_all(
    admin: &Admin,
    options: &Options,
    source: Option<String>,
    Terms { name, needs, .. }: Terms,
    flags: ServerFlags,
    yes: bool,
    agent: Option<AgentId>,
) -> Result<()> {
    let ServerFlags { env, key, registry, idle_seconds, client_id, command, .. } = flags;
    let source = match source {
        None => ServerSource::Command(command),
        Some(address) if address.contains("://") => ServerSource::Address(address),
        Some(file) => ServerSource::File(file.into()),
    };
    let terms = ServerTerms { needs, env: env.into_iter().collect(), keys: key.into_iter().collect(), registry };
    for offer in offers(&admin.config(), source, name, &terms, idle_seconds.unwrap_or(IDLE_SECONDS))? {
        let installer = Installer::new(admin, agent.as_ref()).await?;
        let mut proposal = installer.propose(offer)?;
        if proposal.needs_consent() && !yes {
            say(describe_server(&proposal.manifest.name, &proposal.server.endpoint, &proposal.manifest.needs));
            if matches!(proposal.server.endpoint, Endpoint::Local(_)) {
                let network = if installer.lends_network_to(&proposal) { "with" } else { "without" };
                say(format_args!(
                    "It is tried on the files of agent {}, which it cannot change yet, and {network} that agent's network.",
                    installer.agent()
                ));
            }
            if let Some(old) = &proposal.replaces {
                say(format_args!("It runs with the /data of the installed plugin from {}.", one_line(&old.source)));
            }
            if !consents("Try it, to list its tools?")? {
                return Err(Error::Failed("not installed; answer y, or pass --yes, to consent".into()));
            }
        }
        let Trial { candidate, left_out } = try_out(&installer, &mut proposal, client_id.clone()).await?;
        for tool in left_out {
            note(format_args!("A tool is left out. {tool}"));
        }
        install(&installer.plugins(), options, &candidate, yes, agent.clone())?;
    }
    Ok(())
}

/// Logs in, if a remote server asks for that.
async fn try_out(installer: &Installer, proposal: &mut Proposal, client_id: Option<String>) -> Result<Trial> {
    let mut tried = installer.try_out(proposal).await;
    if let (Err(ServerError::Unauthorized), Endpoint::Remote(remote)) = (&tried, &proposal.server.endpoint)
        && proposal.manifest.needs.secrets.is_empty()
    {
        proposal.login = Some(installer.log_in(&proposal.manifest.name, &remote.url, client_id, show_address).await?);
        tried = installer.try_out(proposal).await;
    }
    tried.map_err(|why| Error::Failed(format!("{} cannot be installed: {why}", proposal.manifest.name)))
}

pub async fn log_in(admin: &Admin, name: &str, client_id: Option<String>) -> Result<()> {
    Installer::new(admin, None).await?.log_in_again(name, client_id, show_address).await?;
    say(format_args!("Logged in to {name}"));
    Ok(())
}

fn show_address(address: &Url) {
    say(format_args!("To log in, open this address in a browser on this machine:\n{address}"));
}
