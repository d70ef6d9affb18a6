//! The commands that edit or check the config: `check`, `agents`, `grant` and `revoke`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use creel_admin::{Admin, Question};
use creel_core::config::{Access, Config, Editor, Grant};
use creel_core::rules::{NetRule, ToolPattern};
use creel_core::{AgentId, text};
use creel_runtime::{Error, Options, Request, Runtime};
use serde_json::{Map, Value, json};

use crate::output::{self, note, say};
use crate::{Result, exit};

pub fn check(admin: &Admin) -> Result {
    admin.warnings().iter().for_each(|warning| note(format_args!("warning: {warning}")));
    let config = admin.config();
    let agents = text::listed(config.agents.iter().map(|agent| &agent.id));
    let standing = if config.file.exists() { "is valid" } else { "does not exist, so the defaults apply" };
    say(format_args!("{} {standing}. Agents: {agents}", config.file.display()));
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
            let workspace = workspace
                .as_deref()
                .map(host_path)
                .transpose()?
                .map(|path| path.to_string_lossy().replace("${", "$${"));
            let fields = [
                ("description", json!(description)),
                ("workspace", json!(workspace)),
                ("model", json!(model)),
                ("permissions", json!(permissions)),
            ];
            let fields: Map<String, Value> = fields
                .into_iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(key, value)| (key.into(), value))
                .collect();
            edit(options, |editor| editor.add_agent(&id, fields))?;
            say(format_args!("Added agent {id}"));
        }
        Agents::Remove { id } => {
            edit(options, |editor| editor.remove_agent(&id))?;
            say(format_args!("Removed agent {id}"));
        }
    }
    Ok(exit(true))
}

fn list_agents(config: &Config, as_json: bool) {
    let row = |agent: &creel_core::config::Agent| {
        json!({
            "id": agent.id, "default": agent.id == config.default_agent().id, "name": agent.name, "description": agent.description,
            "workspace": agent.workspace.to_string_lossy(), "model": agent.model.as_ref().map(|choice| &choice.0[0]),
        })
    };
    let cells = |row: &Value| {
        ["id", "model", "workspace", "description"].map(|key| row[key].as_str().unwrap_or("-").to_string())
    };
    output::listing(
        &config.agents.iter().map(row).collect::<Vec<_>>(),
        as_json,
        ["ID", "MODEL", "WORKSPACE", "DESCRIPTION"],
        cells,
    );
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
    Secret { name: String },
    /// An installed plugin, with all its tools.
    Plugin { name: String },
    /// One tool.
    Tool { name: String },
}

pub async fn change(admin: &Admin, options: &Options, Change { agent, what }: Change, granting: bool) -> Result {
    let agent = agent.unwrap_or_else(|| admin.config().default_agent().id.clone());
    let (mut tool, mut question) = (None, None);
    let grant = match what {
        What::Read { path } => Grant::Path(host_path(&path)?, Access::Read),
        What::Write { path } => Grant::Path(host_path(&path)?, Access::Write),
        What::Net { rule, methods } => {
            Grant::Net(methods.iter().try_fold(rule, |rule, methods| rule.with_methods(methods)).map_err(Error::Usage)?)
        }
        What::Secret { name } => Grant::Secret(name),
        What::Plugin { name } => {
            let plugins = admin.plugins().list();
            let installed: Vec<_> =
                plugins.iter().filter(|plugin| !plugin.is_built_in()).map(|plugin| &plugin.manifest).collect();
            let known = || text::listed(installed.iter().map(|manifest| &manifest.name));
            let found = installed.iter().find(|manifest| manifest.name.eq_ignore_ascii_case(&name));
            let manifest = found.ok_or_else(|| {
                Error::Usage(format!("no plugin `{name}` is installed; the installed ones are {}", known()))
            })?;
            tool = manifest.tools.first().map(|tool| tool.name.clone());
            Grant::Tool(manifest.name.clone())
        }
        What::Tool { name } => {
            let caller = admin.caller(&Request::default().agent(agent.as_str()), false).await?;
            creel_admin::preflight(caller.gate(), &name)
                .or_else(|error| if let Error::Usage(_) = error { Err(error) } else { Ok(()) })?;
            Grant::Tool(tool.insert(ToolPattern::try_from(name).map_err(Error::Usage)?.to_string()).clone())
        }
    };
    if let Grant::Path(path, access) = &grant {
        let path = path.to_string_lossy().into_owned();
        question = Some(if *access == Access::Write { Question::Write(path) } else { Question::Read(path) });
    }
    let changed = edit(options, |editor| {
        if granting { editor.grant(&agent, &grant) } else { editor.revoke(&agent, &grant).map(|()| true) }
    })?;
    say(format_args!(
        "{} agent {agent}",
        if !changed {
            "Already granted to"
        } else if granting {
            "Granted to"
        } else {
            "Revoked from"
        }
    ));

    // Another layer may overrule the edit, and the operator should hear of that now.
    if tool.is_some() || question.is_some() {
        let caller = Admin::new(&Runtime::open(options.clone().editing())?)
            .caller(&Request::default().agent(agent.as_str()), false)
            .await?;
        match creel_admin::explain(caller.gate(), tool.as_deref(), question.as_ref()).await?.refusal {
            Some(refusal) if granting => note(format_args!("warning: it is still {refusal}")),
            None if !granting => note("warning: another grant still allows it; `creel explain` lists them"),
            _ => {}
        }
    }
    Ok(exit(true))
}

fn host_path(path: &Path) -> Result<PathBuf> {
    let home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let path = creel_admin::absolute(home.as_deref().unwrap_or(path))?;
    if path.to_str().is_some() {
        Ok(path)
    } else {
        Err(Error::Usage(format!("{path:?} is not UTF-8, so a config cannot hold it")))
    }
}

pub fn edit<T>(
    options: &Options,
    change: impl FnOnce(&Editor) -> std::result::Result<T, creel_core::config::ConfigError>,
) -> Result<T> {
    let (home, file) = options.locate()?;
    let editor = Editor::open(home, &file)?;
    let changed = change(&editor)?;
    editor.save()?;
    Ok(changed)
}
