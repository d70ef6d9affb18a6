//! Giving an agent a grant, and taking one away.

use std::path::PathBuf;

use creel_core::config::{Access, Config, Editor, Grant, SecretGrant};
use creel_core::rules::{NetRule, ProgramRule, ToolPattern};
use creel_core::{AgentId, Manifest, text};
use creel_runtime::{Error, Options, Request, Runtime};
use creel_tools::Registry;

use crate::check::names_a_tool;
use crate::config_file::{edit, host_path};
use crate::{Admin, Plugins, Question, Verdict, explain};

/// What to grant or revoke, as the operator names it.
pub enum Subject {
    Path(PathBuf, Access),
    /// With `methods`, the rule holds only for those.
    Net {
        rule: NetRule,
        methods: Option<Vec<String>>,
    },
    /// With `plugin`, no other tool gets the secret.
    Secret {
        name: String,
        plugin: Option<String>,
    },
    Program(ProgramRule),
    Plugin(String),
    Tool(String),
}

/// One grant of one agent, checked and ready to be written to the config or taken out of it.
pub struct AgentGrant {
    pub agent: AgentId,
    grant: Grant,
    /// The tool that shows whether the grant has effect.
    tool: Option<String>,
}

impl AgentGrant {
    /// `None` is the default agent.
    pub async fn new(admin: &Admin, agent: Option<AgentId>, subject: Subject) -> Result<Self, Error> {
        let agent = agent.unwrap_or_else(|| admin.config().default_agent().id.clone());
        let (grant, tool) = match subject {
            Subject::Path(path, access) => (Grant::Path(host_path(&path)?, access), None),
            Subject::Net { rule, methods: None } => (Grant::Net(rule), None),
            Subject::Net { rule, methods: Some(methods) } => {
                (Grant::Net(rule.with_methods(&methods).map_err(Error::Usage)?), None)
            }
            Subject::Secret { name, plugin } => {
                let plugin = plugin.map(|plugin| installed(&admin.plugins(), &plugin)).transpose()?;
                (Grant::Secret(SecretGrant { name, plugin: plugin.map(|plugin| plugin.name) }), None)
            }
            Subject::Program(rule) => (Grant::Program(rule), None),
            Subject::Plugin(name) => plugin_grant(&admin.plugins(), &name)?,
            Subject::Tool(name) => {
                admin.check_agent(&agent).await?;
                tool_grant(&admin.registry(), name)?
            }
        };
        Ok(Self { agent, grant, tool })
    }

    /// The grant of a plugin that has just been installed.
    pub fn of_plugin(agent: AgentId, name: &str) -> Self {
        Self { agent, grant: Grant::Tool(name.into()), tool: None }
    }

    /// Returns `false` if the agent had it already.
    pub fn give(&self, options: &Options) -> Result<bool, Error> {
        edit(options, |editor| editor.grant(&self.agent, &self.grant))
    }

    pub fn revoke(&self, options: &Options) -> Result<(), Error> {
        edit(options, |editor| editor.revoke(&self.agent, &self.grant))
    }

    /// After the revoke of a program: the entry by which the config file, as it is now, still lets the agent start it.
    pub fn program_still_granted(&self, options: &Options) -> Result<Option<String>, Error> {
        let Grant::Program(program) = &self.grant else { return Ok(None) };
        let (home, file) = options.locate()?;
        let config = Config::load(home, &file)?;
        let granted = config.agent(&self.agent).into_iter().flat_map(|agent| &agent.grants.programs);
        // With bash, `exec` hands it the whole command.
        let mut granting = granted.filter(|rule| rule.covers(program.as_str()) || rule.covers("bash"));
        Ok(granting.next().map(|rule| {
            let place = if rule == program { "agents.defaults.grants.programs" } else { "grants.programs" };
            format!("agent {} can still start {program}, by {:?} in {place}", self.agent, rule.as_str())
        }))
    }

    /// Whether the config file, as it is now, allows what this grant is for. Another layer may overrule an edit.
    /// `None` for a network rule or a secret, which no one question covers.
    pub async fn verdict(&self, options: &Options) -> Result<Option<Verdict>, Error> {
        let question = match &self.grant {
            Grant::Path(path, Access::Write) => Some(Question::Write(path.to_string_lossy().into_owned())),
            Grant::Path(path, _) => Some(Question::Read(path.to_string_lossy().into_owned())),
            Grant::Program(rule) => Some(Question::Program(rule.clone())),
            _ => None,
        };
        if self.tool.is_none() && question.is_none() {
            return Ok(None);
        }
        let reopened = Admin::new(&Runtime::open(options.clone().editing())?);
        let caller = reopened.caller(&Request::default().agent(self.agent.as_str()), false).await?;
        explain(caller.gate(), self.tool.as_deref(), question.as_ref()).await.map(Some)
    }
}

/// The grant of a tool, a group or a wildcard, and the tool if it is a single one.
fn tool_grant(registry: &Registry, name: String) -> Result<(Grant, Option<String>), Error> {
    let pattern = ToolPattern::try_from(name).map_err(Error::Usage)?;
    let name = pattern.as_str();
    if !names_a_tool(registry, &pattern) {
        let hint = match text::nearest(name, registry.tools().map(|tool| tool.spec.name.as_str())) {
            _ if name == "python" => "to add it, run: creel plugin install python".into(),
            Some(nearest) => format!("the nearest name is `{nearest}`"),
            None => "`creel explain` lists the tools".into(),
        };
        return Err(Error::Usage(format!("unknown tool `{name}`; {hint}")));
    }
    Ok((Grant::Tool(name.into()), registry.tool(name).map(|tool| tool.spec.name.clone())))
}

/// The grant of an installed plugin, and its first tool.
fn plugin_grant(plugins: &Plugins, name: &str) -> Result<(Grant, Option<String>), Error> {
    let Manifest { name, tools, .. } = installed(plugins, name)?;
    Ok((Grant::Tool(name), tools.first().map(|tool| tool.name.clone())))
}

fn installed(plugins: &Plugins, name: &str) -> Result<Manifest, Error> {
    let mut installed = plugins.list();
    installed.retain(|plugin| !plugin.is_built_in());
    let Some(plugin) = installed.iter().find(|plugin| plugin.manifest.name.eq_ignore_ascii_case(name)) else {
        let known = text::listed(installed.iter().map(|plugin| &plugin.manifest.name));
        return Err(Error::Usage(format!("no plugin `{name}` is installed; the installed ones are {known}")));
    };
    Ok(plugin.manifest.clone())
}

/// Takes out of the config whatever is granted to a plugin that is no longer installed. Returns whether there was any.
pub fn forget_plugin(admin: &Admin, options: &Options, name: &str) -> Result<bool, Error> {
    let plugins = admin.plugins();
    let is_taken = admin.registry().tool(name).is_some() || installed(&plugins, name).is_ok();
    if is_taken || !text::is_name(name) {
        return Ok(false);
    }
    forget(options, name, &[name.into()])
}

/// Removes a plugin, with its grants. Returns whether the config had any.
pub fn remove_plugin(admin: &Admin, options: &Options, name: &str) -> Result<bool, Error> {
    let plugins = admin.plugins();
    // A damaged one has no manifest.
    let tools = installed(&plugins, name).map(|manifest| manifest.tools).unwrap_or_default();
    plugins.remove(name)?;
    let names: Vec<String> = tools.into_iter().map(|tool| tool.name).chain([name.into()]).collect();
    forget(options, name, &names)
}

fn forget(options: &Options, plugin: &str, names: &[String]) -> Result<bool, Error> {
    let (home, file) = options.locate()?;
    let editor = Editor::open(home, &file)?;
    // A config that names no such plugin is not written, and need not exist.
    let has_changed = editor.forget_plugin(plugin, names);
    if has_changed {
        editor.save()?;
    }
    Ok(has_changed)
}
