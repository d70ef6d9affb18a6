//! `creel plugin`.

mod download;
mod oci;
mod project;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use creel_admin::{Admin, Approval, Candidate, Digest, Kind, Offer};
use creel_core::config::Grant;
use creel_core::path::GuestPath;
use creel_core::rules::NetRule;
use creel_core::text::{listed, one_line, shorten};
use creel_core::{AgentId, Needs};
use creel_runtime::{Error, Options, Request};

use crate::output::{self, note, say};
use crate::{Result, config, exit};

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
    fn is_bare(&self) -> bool {
        let lists = [self.read.len(), self.write.len(), self.net.len(), self.secret.len()];
        lists == [0; 4] && self.digest.is_none() && self.name.is_none() && self.policy.is_none()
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
                admin.caller(&Request::default().agent(id.as_str()), false).await?;
            }
            install(admin, options, examine(admin, source).await?, yes, agent)?;
        }
        Plugin::Inspect { source, json } => {
            let approval =
                match admin.plugins().list().into_iter().find(|installed| installed.manifest.name == source.source) {
                    Some(installed) if source.is_bare() => installed,
                    Some(_) => return Err(Error::Usage("an installed plugin is inspected by its name alone".into())),
                    None => examine(admin, source).await?.approval,
                };
            if json { output::json(&summary(&approval)) } else { say(describe(&approval)) }
        }
        Plugin::List { json } => {
            let plugins: Vec<_> = admin.plugins().list().iter().map(summary).collect();
            output::listing(&plugins, json, ["NAME", "VERSION", "KIND", "SOURCE", "TOOLS"], |plugin| {
                let tools = plugin["tools"].as_array().into_iter().flatten().filter_map(|tool| tool["name"].as_str());
                let [name, version, kind, source] =
                    ["name", "version", "kind", "source"].map(|key| plugin[key].as_str().unwrap_or_default().into());
                [name, version, kind, source, listed(tools)]
            });
        }
        Plugin::Remove { name } => admin.plugins().remove(&name).map(|()| say(format_args!("Removed {name}")))?,
        Plugin::Push { file, reference } => {
            // What could not be installed should not be published.
            let wasm = read(&file)?;
            admin
                .plugins()
                .examine(
                    wasm.clone(),
                    Offer { source: format!("{file:?}"), file_stem: "pushed".into(), ..Offer::default() },
                )
                .await?;
            say(oci::Reference::parse(&reference)?.push(wasm).await?);
        }
    }
    Ok(exit(true))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    creel_admin::read_component(&if path.is_dir() { path.join(project::OUTPUT) } else { path.into() })
        .map_err(|error| Error::Failed(error.to_string()))
}

async fn examine(admin: &Admin, given: Source) -> Result<Candidate> {
    let Source { source, digest, name, read: readable, write, net, secret, policy } = given;
    let paths = |paths: Vec<String>| paths.into_iter().map(GuestPath::new).collect();
    let needs = Needs { read: paths(readable), write: paths(write), net, secrets: secret, tools: Vec::new() };
    let policy = policy.map(|file| {
        std::fs::read_to_string(&file).map_err(|error| Error::Usage(format!("cannot read {}: {error}", file.display())))
    });
    let file_stem = source
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .and_then(|last| last.split(['.', ':', '@', '?']).next())
        .unwrap_or_default()
        .into();
    let mut offer = Offer { source: source.clone(), digest, name, file_stem, needs, policy: policy.transpose()? };
    let wasm = match source.split_once("://") {
        Some(("oci", _)) => {
            let mut reference = oci::Reference::parse(&source)?;
            let (wasm, policy) = reference.pull().await?;
            let was_specific = offer.digest.is_some() || offer.needs != Needs::default();
            if policy.is_some() && offer.policy.is_none() && was_specific && !reference.is_pinned() {
                return Err(Error::Failed(format!(
                    "{source} brings a policy that could ask for more than you named, and --digest does not cover it; \
                     install it as oci://…@sha256:…, or pass --policy"
                )));
            }
            offer.policy = offer.policy.or(policy);
            wasm
        }
        Some(_) => download::component(&source, offer.digest.is_some()).await?,
        None if source == "python" => {
            note("Building CPython as a component, with componentize-py. This takes a minute or two.");
            offer.source = Offer::built_in().source;
            read(&project::build_python_tool(&admin.config().home.cache().join("python"))?)?
        }
        None => {
            offer.source = creel_admin::absolute(source.as_ref())?.display().to_string();
            read(source.as_ref())?
        }
    };
    admin.plugins().examine(wasm, offer).await
}

fn install(admin: &Admin, options: &Options, candidate: Candidate, yes: bool, agent: Option<AgentId>) -> Result<()> {
    admin.plugins().check(&candidate)?;
    let (Approval { manifest, digest, .. }, is_ours) = (&candidate.approval, candidate.approval.is_built_in());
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
    if candidate.needs_consent() && !is_ours && !yes && !consents()? {
        return Err(Error::Failed("not installed; answer y, or pass --yes, to consent".into()));
    }
    admin.plugins().install(&candidate)?;
    say(format_args!("Installed {} at {digest}", manifest.name));
    match agent {
        Some(agent) => _ = config::edit(options, |editor| editor.grant(&agent, &Grant::Tool(manifest.name.clone())))?,
        None if is_ours || !candidate.admitted_by.is_empty() => {}
        None => note(format_args!("No agent can use it until you run: creel grant plugin {}", manifest.name)),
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

fn summary(Approval { manifest, digest, source, kind, .. }: &Approval) -> serde_json::Value {
    let mut summary = serde_json::json!(manifest);
    (summary["digest"], summary["source"], summary["kind"]) =
        (digest.to_string().into(), source.as_str().into(), serde_json::json!(kind));
    summary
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
    lines.push(match kind {
        Kind::Agent => format!("  be a session's brain, and call these tools: {}", listed(&needs.tools)),
        _ => "  keep files in its own /data, and nothing else".into(),
    });
    lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n")
}
