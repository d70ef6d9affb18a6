//! `creel plugin`.

mod consent;
mod dev;
mod download;
mod fetch;
mod oci;
mod project;
pub mod python;
mod server;
mod sources;

use std::path::{Path, PathBuf};

use clap::Subcommand;
use creel_admin::servers::Server;
use creel_admin::{Admin, Approval, Digest, Kind};
use creel_core::text::listed;
use creel_core::{AgentId, Manifest};
use creel_runtime::{Error, Options};
use serde::Serialize;

use self::consent::{consents, describe, install};
use self::dev::Dev;
use self::fetch::{Flags, examine, read_component};
use crate::outcome::{Result, exit};
use crate::output::{self, note, say};

#[derive(Subcommand)]
pub enum Plugin {
    /// Start a plugin project in a new folder.
    New {
        name: String,
        #[arg(long, value_enum, default_value = "rust")]
        lang: project::Language,
        /// A session's brain, in place of tools.
        #[arg(long)]
        brain: bool,
    },
    /// Build a project into its plugin.wasm.
    Build {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Build and install a project, and again each time that you save it.
    Dev {
        #[arg(default_value = ".")]
        folder: PathBuf,
        #[command(flatten)]
        flags: Flags,
        /// Consent without being asked, also when a later build asks for more.
        #[arg(long, short)]
        yes: bool,
        /// Grant it to this agent too.
        #[arg(long, value_name = "ID")]
        agent: Option<AgentId>,
    },
    /// Show what a component or an MCP server asks for, and with your consent install and pin it.
    Install {
        /// A .wasm file, a project, a URL, oci://REFERENCE, or `python`. With --mcp: a server's URL, or a JSON
        /// file with `mcpServers`.
        #[arg(required_unless_present = "command")]
        source: Option<String>,
        #[command(flatten)]
        flags: Flags,
        /// Consent without being asked.
        #[arg(long, short)]
        yes: bool,
        /// Grant it to this agent too.
        #[arg(long, value_name = "ID")]
        agent: Option<AgentId>,
        #[command(flatten)]
        server: Box<server::ServerFlags>,
    },
    /// Log in to a remote MCP server again, with OAuth.
    Login {
        name: String,
        /// The id of a client that you registered, where creel cannot register itself.
        #[arg(long, value_name = "ID")]
        client_id: Option<String>,
    },
    /// Show the tools and needs of an installed plugin, or of a component without installing it.
    Inspect {
        /// An installed plugin, a .wasm file, a built project, a URL, or oci://REFERENCE.
        source: String,
        #[command(flatten)]
        flags: Flags,
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// List the built-in and installed plugins.
    List {
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Remove an installed plugin and its /data.
    Remove { name: String },
    /// Upload a component to an OCI registry, and print its reference by digest.
    Push {
        /// A .wasm file, or a built project.
        file: PathBuf,
        /// oci://REGISTRY/NAME:TAG
        reference: String,
    },
}

/// A plugin, as `--json` prints it.
#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    manifest: Manifest,
    digest: Digest,
    source: String,
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<Box<Server>>,
}

impl From<Approval> for Summary {
    fn from(Approval { manifest, digest, source, kind, server, .. }: Approval) -> Self {
        Self { manifest, digest, source, kind, server }
    }
}

impl Summary {
    fn row(&self) -> [String; 6] {
        let Manifest { name, version, tools, needs, .. } = &self.manifest;
        let kind = match self.kind {
            Kind::Tool => "tool",
            Kind::Agent => "agent",
            Kind::Foreign => "foreign",
            Kind::Mcp => "mcp",
        };
        let tools = listed(tools.iter().map(|tool| &tool.name));
        let programs = if needs.programs.is_empty() { "-".into() } else { listed(&needs.programs) };
        [name.clone(), version.clone(), kind.into(), self.source.clone(), tools, programs]
    }
}

pub async fn plugin(admin: &Admin, options: &Options, command: Plugin) -> Result {
    match command {
        Plugin::New { name, lang, brain } => {
            project::create(&name, lang, brain)?;
            say(format_args!("Made {name}/. Next: creel plugin build {name}"));
        }
        Plugin::Build { folder } => say(format_args!("Built {}", project::build(&folder)?.display())),
        Plugin::Dev { folder, flags, yes, agent } => {
            if let Some(id) = &agent {
                admin.check_agent(id).await?;
            }
            return Dev { admin, options, folder: &folder, flags, yes, agent }.watch().await;
        }
        Plugin::Install { source, flags, yes, agent, server } if server.mcp => {
            server::install_all(admin, options, source, flags.into_terms()?, *server, yes, agent).await?;
        }
        Plugin::Install { source, flags, yes, agent, .. } => {
            if let Some(id) = &agent {
                admin.check_agent(id).await?;
            }
            let source = source.unwrap_or_default();
            // A digest names the bytes that are there, and `python` is creel's own tool.
            if flags.digest.is_none() && source != "python" {
                build_if_stale(admin, source.as_ref(), yes)?;
            }
            let candidate = examine(admin, &source, flags).await?;
            install(&admin.plugins(), options, &candidate, yes, agent)?;
        }
        Plugin::Login { name, client_id } => server::log_in(admin, &name, client_id).await?,
        Plugin::Inspect { source, flags, json } => {
            let approval = match admin.plugins().inspect(&source, flags.has_terms())? {
                Some(installed) => installed,
                None => {
                    if let Some(why) = why_stale(source.as_ref()) {
                        note(format_args!("warning: {why}; `creel plugin build` brings it up to date"));
                    }
                    examine(admin, &source, flags).await?.approval
                }
            };
            if json { output::json(&Summary::from(approval)) } else { say(describe(&approval)) }
        }
        Plugin::List { json } => {
            let plugins: Vec<_> = admin.plugins().list().into_iter().map(Summary::from).collect();
            output::listing(&plugins, json, ["NAME", "VERSION", "KIND", "SOURCE", "TOOLS", "PROGRAMS"], Summary::row);
        }
        Plugin::Remove { name } => {
            let had_grants = creel_admin::remove_plugin(admin, options, &name)?;
            say(format_args!("Removed {name}{}", if had_grants { ", and its grants from the config" } else { "" }));
        }
        Plugin::Push { file, reference } => {
            if let Some(why) = why_stale(&file) {
                return Err(Error::Failed(format!("{why}; first run `creel plugin build`")));
            }
            let wasm = read_component(&file)?;
            admin.plugins().check_publishable(wasm.clone(), &file).await?;
            say(oci::Reference::parse(&reference)?.push(wasm).await?);
        }
    }
    Ok(exit(true))
}

/// `None` also for what is no project.
fn why_stale(path: &Path) -> Option<String> {
    project::check_is_project(path).ok().and_then(|()| sources::why_stale(path))
}

/// A build runs the project's own code with all the user's rights, so it needs consent unless the project has had some.
fn build_if_stale(admin: &Admin, path: &Path, yes: bool) -> Result<()> {
    let Some(why) = why_stale(path) else { return Ok(()) };
    note(format_args!("{why}, so it needs a build. That runs the project's build scripts outside the sandbox."));
    let source = creel_admin::absolute(path)?.display().to_string();
    let is_installed = admin.plugins().list().iter().any(|plugin| plugin.source == source);
    if !(yes || is_installed || consents("Build it?")?) {
        let advice =
            format!("not built; answer y, or pass --yes. To install it as it is, name its {}", project::OUTPUT);
        return Err(Error::Failed(advice));
    }
    project::build(path).map(drop)
}
