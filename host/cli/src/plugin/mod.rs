//! `creel plugin`.

mod consent;
mod download;
mod oci;
mod project;
pub mod python;
mod server;

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use creel_admin::servers::Server;
use creel_admin::{Admin, Approval, Candidate, Digest, Kind, PluginSource, Terms};
use creel_core::path::GuestPath;
use creel_core::rules::NetRule;
use creel_core::text::listed;
use creel_core::{AgentId, Manifest, Needs};
use creel_runtime::{Error, Options};
use serde::Serialize;

use self::consent::{describe, install};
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
    /// Show what a component or an MCP server asks for, and with your consent install and pin it.
    Install {
        /// A .wasm file, a built project, a URL, oci://REFERENCE, or `python`. With --mcp: a server's URL, or a JSON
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

#[derive(Args)]
pub struct Flags {
    /// Refuse it unless the component has this sha256:… digest.
    #[arg(long, value_parser = |text: &str| Digest::try_from(text.to_string()))]
    digest: Option<Digest>,
    /// Its name; the file's unless given.
    #[arg(long, help_heading = FOREIGN)]
    name: Option<String>,
    /// A guest path that it may read.
    #[arg(long, value_name = "PATH", help_heading = FOREIGN)]
    read: Vec<String>,
    /// A guest path that it may write.
    #[arg(long, value_name = "PATH", help_heading = FOREIGN)]
    write: Vec<String>,
    /// A network rule that it may use.
    #[arg(long, value_name = "RULE", help_heading = FOREIGN)]
    net: Vec<NetRule>,
    /// A secret that the host may add to its requests.
    #[arg(long, value_name = "NAME", help_heading = FOREIGN)]
    secret: Vec<String>,
    /// A Wassette policy file, in place of one that comes with it.
    #[arg(long, value_name = "FILE", help_heading = FOREIGN)]
    policy: Option<PathBuf>,
}

impl Flags {
    /// Whether any flag was given beside the source.
    fn has_terms(&self) -> bool {
        let has_needs =
            !(self.read.is_empty() && self.write.is_empty() && self.net.is_empty() && self.secret.is_empty());
        has_needs || self.digest.is_some() || self.name.is_some() || self.policy.is_some()
    }

    fn into_terms(self) -> Result<Terms> {
        let paths = |paths: Vec<String>| paths.into_iter().map(GuestPath::new).collect();
        let needs = Needs {
            read: paths(self.read),
            write: paths(self.write),
            net: self.net,
            secrets: self.secret,
            ..Needs::default()
        };
        let policy = self.policy.as_deref().map(read_policy).transpose()?;
        Ok(Terms { digest: self.digest, name: self.name, needs, policy })
    }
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

const FOREIGN: &str = "For an MCP server, or a component that was not written for creel";

pub async fn plugin(admin: &Admin, options: &Options, command: Plugin) -> Result {
    match command {
        Plugin::New { name, lang, brain } => {
            project::create(&name, lang, brain)?;
            say(format_args!("Made {name}/. Next: creel plugin build {name}"));
        }
        Plugin::Build { folder } => say(format_args!("Built {}", project::build(&folder)?.display())),
        Plugin::Install { source, flags, yes, agent, server } if server.mcp => {
            server::install_all(admin, options, source, flags.into_terms()?, *server, yes, agent).await?;
        }
        Plugin::Install { source, flags, yes, agent, .. } => {
            if let Some(id) = &agent {
                admin.check_agent(id).await?;
            }
            let candidate = examine(admin, &source.unwrap_or_default(), flags).await?;
            install(&admin.plugins(), options, &candidate, yes, agent)?;
        }
        Plugin::Login { name, client_id } => server::log_in(admin, &name, client_id).await?,
        Plugin::Inspect { source, flags, json } => {
            let approval = match admin.plugins().inspect(&source, flags.has_terms())? {
                Some(installed) => installed,
                None => examine(admin, &source, flags).await?.approval,
            };
            if json { output::json(&Summary::from(approval)) } else { say(describe(&approval)) }
        }
        Plugin::List { json } => {
            let plugins: Vec<_> = admin.plugins().list().into_iter().map(Summary::from).collect();
            output::listing(&plugins, json, ["NAME", "VERSION", "KIND", "SOURCE", "TOOLS", "PROGRAMS"], Summary::row);
        }
        Plugin::Remove { name } => {
            admin.plugins().remove(&name)?;
            say(format_args!("Removed {name}"));
        }
        Plugin::Push { file, reference } => {
            let wasm = read_component(&file)?;
            admin.plugins().check_publishable(wasm.clone(), &file).await?;
            say(oci::Reference::parse(&reference)?.push(wasm).await?);
        }
    }
    Ok(exit(true))
}

/// `path` is a component, or a project that has been built.
fn read_component(path: &Path) -> Result<Vec<u8>> {
    let file = if path.is_dir() { path.join(project::OUTPUT) } else { path.into() };
    creel_admin::read_component(&file).map_err(|error| Error::Failed(error.to_string()))
}

fn read_policy(file: &Path) -> Result<String> {
    std::fs::read_to_string(file).map_err(|error| Error::Usage(format!("cannot read {}: {error}", file.display())))
}

/// Fetches the component, and learns what it asks for.
async fn examine(admin: &Admin, source: &str, flags: Flags) -> Result<Candidate> {
    let (place, mut offer) = PluginSource::resolve(source, flags.into_terms()?)?;
    let wasm = match place {
        PluginSource::Registry => {
            let mut reference = oci::Reference::parse(source)?;
            let (wasm, policy) = reference.pull().await?;
            if let Some(policy) = policy {
                creel_admin::add_published_policy(&mut offer, policy, reference.is_pinned())?;
            }
            wasm
        }
        PluginSource::Download { may_use_plain_http } => {
            download::component(source, may_use_plain_http).await.map_err(|error| error.at(source))?
        }
        PluginSource::Python => {
            note("Building CPython as a component, with componentize-py. This takes a minute or two.");
            read_component(&python::build(&admin.config().home)?)?
        }
        PluginSource::Path(path) => read_component(&path)?,
    };
    admin.plugins().examine(wasm, offer).await
}
