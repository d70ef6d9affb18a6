//! `creel plugin`.

mod download;
mod oci;
mod project;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use creel_admin::{Admin, AgentGrant, Approval, Candidate, Digest, Kind, PluginSource, Terms};
use creel_core::path::GuestPath;
use creel_core::rules::NetRule;
use creel_core::text::{listed, one_line, shorten};
use creel_core::{AgentId, Manifest, Needs};
use creel_runtime::{Error, Options};
use serde::Serialize;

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
    /// Show what a component asks for, and with your consent install it and pin its digest.
    Install {
        #[command(flatten)]
        source: Source,
        /// Consent without being asked.
        #[arg(long, short)]
        yes: bool,
        /// Grant it to this agent too.
        #[arg(long, value_name = "ID")]
        agent: Option<AgentId>,
    },
    /// Show the tools and needs of an installed plugin, or of a component without installing it.
    Inspect {
        #[command(flatten)]
        source: Source,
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
pub struct Source {
    /// A .wasm file, a built project, a URL, oci://REFERENCE, or `python`.
    source: String,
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

impl Source {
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
}

impl From<Approval> for Summary {
    fn from(Approval { manifest, digest, source, kind, .. }: Approval) -> Self {
        Self { manifest, digest, source, kind }
    }
}

impl Summary {
    fn row(&self) -> [String; 6] {
        let Manifest { name, version, tools, needs, .. } = &self.manifest;
        let kind = match self.kind {
            Kind::Tool => "tool",
            Kind::Agent => "agent",
            Kind::Foreign => "foreign",
        };
        let tools = listed(tools.iter().map(|tool| &tool.name));
        let programs = if needs.programs.is_empty() { "-".into() } else { listed(&needs.programs) };
        [name.clone(), version.clone(), kind.into(), self.source.clone(), tools, programs]
    }
}

const FOREIGN: &str = "For a component that was not written for creel";

pub async fn plugin(admin: &Admin, options: &Options, command: Plugin) -> Result {
    match command {
        Plugin::New { name, lang, brain } => {
            project::create(&name, lang, brain)?;
            say(format_args!("Made {name}/. Next: creel plugin build {name}"));
        }
        Plugin::Build { folder } => say(format_args!("Built {}", project::build(&folder)?.display())),
        Plugin::Install { source, yes, agent } => {
            if let Some(id) = &agent {
                admin.check_agent(id).await?;
            }
            install(admin, options, examine(admin, source).await?, yes, agent)?;
        }
        Plugin::Inspect { source, json } => {
            let approval = match admin.plugins().inspect(&source.source, source.has_terms())? {
                Some(installed) => installed,
                None => examine(admin, source).await?.approval,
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
async fn examine(admin: &Admin, given: Source) -> Result<Candidate> {
    let source = given.source.clone();
    let (place, mut offer) = PluginSource::resolve(&source, given.into_terms()?)?;
    let wasm = match place {
        PluginSource::Registry => {
            let mut reference = oci::Reference::parse(&source)?;
            let (wasm, policy) = reference.pull().await?;
            if let Some(policy) = policy {
                creel_admin::add_published_policy(&mut offer, policy, reference.is_pinned())?;
            }
            wasm
        }
        PluginSource::Download { may_use_plain_http } => {
            download::component(&source, may_use_plain_http).await.map_err(|error| error.at(&source))?
        }
        PluginSource::Python => {
            note("Building CPython as a component, with componentize-py. This takes a minute or two.");
            read_component(&project::build_python_tool(&admin.config().home.cache().join("python"))?)?
        }
        PluginSource::Path(path) => read_component(&path)?,
    };
    admin.plugins().examine(wasm, offer).await
}

fn install(admin: &Admin, options: &Options, candidate: Candidate, yes: bool, agent: Option<AgentId>) -> Result<()> {
    let plugins = admin.plugins();
    plugins.check(&candidate)?;
    let Approval { manifest, digest, .. } = &candidate.approval;
    let is_ours = candidate.approval.is_built_in();
    say(describe(&candidate.approval));
    if let Some(old) = &candidate.replaces {
        let more = if manifest.needs.is_within(&old.manifest.needs) { "nothing new" } else { "MORE than that one" };
        say(format_args!(
            "It replaces version {:?} from {}, keeps its /data and grants, and asks for {more}.",
            old.manifest.version,
            one_line(&old.source)
        ));
    }
    if !candidate.admitted_by.is_empty() && !is_ours {
        say(format_args!("The config already lets these agents use it: {}", listed(&candidate.admitted_by)));
    }
    plugins.install(&candidate, || Ok(yes || consents()?))?;
    say(format_args!("Installed {} at {digest}", manifest.name));
    if let Some(agent) = agent {
        AgentGrant::of_plugin(agent, &manifest.name).give(options)?;
    } else if !is_ours && candidate.admitted_by.is_empty() {
        note(format_args!("No agent can use it until you run: creel grant plugin {}", manifest.name));
    }
    Ok(())
}

fn consents() -> Result<bool> {
    if std::io::stdin().is_terminal() {
        let _ = write!(std::io::stderr(), "Install? [y/N] ");
    }
    let mut answer = String::new();
    std::io::stdin()
        .read_line(&mut answer)
        .map_err(|error| Error::Failed(format!("cannot read the answer: {error}")))?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// The plugin's own words are quoted and kept short, and what it may do comes last, next to the question.
fn describe(approval: &Approval) -> String {
    let Approval { manifest, digest, kind, .. } = approval;
    let quoted = |text: &str| format!("{:?}", shorten(text, 200));
    let mut lines = vec![
        format!("{} {}: {}", manifest.name, quoted(&manifest.version), quoted(&manifest.description)),
        format!("  digest {digest}"),
    ];
    lines.extend(manifest.tools.iter().map(|tool| format!("  tool {}: {}", tool.name, quoted(&tool.description))));
    lines.push("Within what each agent is granted, it may:".into());
    let needs = &manifest.needs;
    let path = |path: &GuestPath| {
        if path.as_path().parent().is_none() { "any file".into() } else { quoted(&path.to_string()) }
    };
    lines.extend(needs.read.iter().map(|read| format!("  read {}", path(read))));
    lines.extend(needs.write.iter().map(|write| format!("  read, change and delete {}", path(write))));
    lines.extend(needs.net.iter().map(|rule| {
        format!(
            "  send requests to {}",
            if rule.url() == "*" { format!("any host ({rule})") } else { rule.to_string() }
        )
    }));
    lines.extend(needs.secrets.iter().map(|name| format!("  use the secret {name}, without seeing it")));
    lines.extend(needs.programs.iter().map(|rule| {
        if rule.is_any() {
            "  start any native program".into()
        } else {
            format!("  start the native program {}, which may start others", quoted(rule.as_str()))
        }
    }));
    lines.push(match kind {
        Kind::Agent => format!("  be a session's brain, and call these tools: {}", listed(&needs.tools)),
        _ => "  keep files in its own /data, and nothing else".into(),
    });
    lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n")
}
