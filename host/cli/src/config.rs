//! The commands that edit or check the config: `check`, `agents`, `grant` and `revoke`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use creel_admin::{Admin, AgentGrant, NewAgent, Subject};
use creel_core::config::{Access, Config};
use creel_core::rules::{NetRule, ProgramRule};
use creel_core::{AgentId, text};
use creel_runtime::Options;
use serde::Serialize;

use crate::outcome::{Result, exit};
use crate::output::{self, note, say};

pub fn check(admin: &Admin) -> Result {
    for warning in admin.warnings() {
        note(format_args!("warning: {warning}"));
    }
    let config = admin.config();
    let agents = text::listed(config.agents.iter().map(|agent| &agent.id));
    let verdict = if config.file.exists() { "is valid" } else { "does not exist, so the defaults apply" };
    say(format_args!("{} {verdict}. Agents: {agents}", config.file.display()));
    Ok(exit(true))
}

#[derive(Subcommand)]
pub enum Agents {
    /// List the agents, the default one first.
    List {
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Add an agent to the config.
    Add {
        /// Letters, digits, _ and -.
        id: AgentId,
        /// What it is for; other agents read this.
        #[arg(long)]
        description: Option<String>,
        /// Its folder.
        #[arg(long, value_name = "DIR")]
        workspace: Option<PathBuf>,
        /// provider/model.
        #[arg(long, value_name = "M")]
        model: Option<String>,
        /// The tools that it may use, joined by commas; every built-in one unless given.
        #[arg(long, value_name = "TOOLS", value_delimiter = ',')]
        permissions: Option<Vec<String>>,
    },
    /// Remove an agent from the config. Its workspace and sessions stay.
    Remove {
        /// The agent.
        id: AgentId,
    },
}

pub fn agents(admin: &Admin, options: &Options, command: Agents) -> Result {
    match command {
        Agents::List { json } => list_agents(&admin.config(), json),
        Agents::Add { id, description, workspace, model, permissions } => {
            creel_admin::add_agent(options, &id, NewAgent { description, workspace, model, permissions })?;
            say(format_args!("Added agent {id}"));
        }
        Agents::Remove { id } => {
            creel_admin::remove_agent(options, &id)?;
            say(format_args!("Removed agent {id}"));
        }
    }
    Ok(exit(true))
}

#[derive(Serialize)]
struct AgentRow<'a> {
    id: &'a str,
    default: bool,
    name: Option<&'a str>,
    description: Option<&'a str>,
    workspace: String,
    model: Option<&'a str>,
}

fn list_agents(config: &Config, as_json: bool) {
    let rows = config.agents.iter().map(|agent| AgentRow {
        id: agent.id.as_str(),
        default: agent.id == config.default_agent().id,
        name: agent.name.as_deref(),
        description: agent.description.as_deref(),
        workspace: agent.workspace.to_string_lossy().into_owned(),
        model: agent.model.as_ref().map(|choice| choice.0[0].as_str()),
    });
    output::listing(&rows.collect::<Vec<_>>(), as_json, ["ID", "MODEL", "WORKSPACE", "DESCRIPTION"], |row| {
        [row.id, row.model.unwrap_or("-"), &row.workspace, row.description.unwrap_or("-")].map(String::from)
    });
}

#[derive(Args)]
pub struct Change {
    /// The agent; the default one unless given.
    #[arg(long, global = true, value_name = "ID")]
    agent: Option<AgentId>,
    #[command(subcommand)]
    what: What,
}

#[derive(Subcommand)]
enum What {
    /// A file or folder on this machine, for reading.
    Read { path: PathBuf },
    /// A file or folder on this machine, for writing too.
    Write { path: PathBuf },
    /// A network rule, such as 'https://*.example.org' or '*'.
    Net {
        rule: NetRule,
        /// Only these methods, joined by commas.
        #[arg(long, value_delimiter = ',')]
        methods: Option<Vec<String>>,
    },
    /// A secret that the config defines.
    Secret {
        name: String,
        /// For this installed plugin alone, and no other tool.
        #[arg(long, value_name = "NAME")]
        plugin: Option<String>,
    },
    /// A native program: a name on PATH, a whole path, or '*' for any.
    Program {
        #[arg(value_parser = |text: &str| ProgramRule::try_from(text.to_string()))]
        name: ProgramRule,
    },
    /// An installed plugin, with all its tools.
    Plugin { name: String },
    /// One tool.
    Tool { name: String },
}

impl From<What> for Subject {
    fn from(what: What) -> Self {
        match what {
            What::Read { path } => Self::Path(path, Access::Read),
            What::Write { path } => Self::Path(path, Access::Write),
            What::Net { rule, methods } => Self::Net { rule, methods },
            What::Secret { name, plugin } => Self::Secret { name, plugin },
            What::Program { name } => Self::Program(name),
            What::Plugin { name } => Self::Plugin(name),
            What::Tool { name } => Self::Tool(name),
        }
    }
}

pub async fn grant(admin: &Admin, options: &Options, Change { agent, what }: Change) -> Result {
    let grant = AgentGrant::new(admin, agent, what.into()).await?;
    let is_new = grant.give(options)?;
    say(format_args!("{} agent {}", if is_new { "Granted to" } else { "Already granted to" }, grant.agent));
    if let Some(refusal) = grant.verdict(options).await?.and_then(|verdict| verdict.refusal) {
        note(format_args!("warning: it is still {refusal}"));
    }
    Ok(exit(true))
}

pub async fn revoke(admin: &Admin, options: &Options, Change { agent, what }: Change) -> Result {
    if let What::Plugin { name } = &what
        && creel_admin::forget_plugin(admin, options, name)?
    {
        say(format_args!("The plugin {name} is not installed, so its grants are revoked from every agent"));
        return Ok(exit(true));
    }
    let grant = AgentGrant::new(admin, agent, what.into()).await?;
    let revoked = grant.revoke(options);
    if revoked.is_ok() {
        say(format_args!("Revoked from agent {}", grant.agent));
    }
    if let Some(cause) = grant.program_still_granted(options)? {
        note(format_args!("warning: {cause}"));
    } else if revoked.is_ok() && grant.verdict(options).await?.is_some_and(|verdict| verdict.allowed) {
        note("warning: another grant still allows it; `creel explain` lists them");
    }
    revoked?;
    Ok(exit(true))
}
