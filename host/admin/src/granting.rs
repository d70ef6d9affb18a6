//! Giving an agent a grant, and taking one away.

use std::path::PathBuf;

use creel_core::config::{Access, Grant};
use creel_core::rules::{NetRule, ToolPattern};
use creel_core::{AgentId, text};
use creel_runtime::{Error, Options, Request, Runtime};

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
    Secret(String),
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
            Subject::Secret(name) => (Grant::Secret(name), None),
            Subject::Plugin(name) => plugin_grant(&admin.plugins(), &name)?,
            Subject::Tool(name) => {
                admin.check_agent(&agent).await?;
                let name = ToolPattern::try_from(name).map_err(Error::Usage)?.to_string();
                (Grant::Tool(name.clone()), Some(name))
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

    /// Whether the config file, as it is now, allows what this grant is for. Another layer may overrule an edit.
    /// `None` for a network rule or a secret, which no one question covers.
    pub async fn verdict(&self, options: &Options) -> Result<Option<Verdict>, Error> {
        let question = match &self.grant {
            Grant::Path(path, Access::Write) => Some(Question::Write(path.to_string_lossy().into_owned())),
            Grant::Path(path, _) => Some(Question::Read(path.to_string_lossy().into_owned())),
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

/// The grant of an installed plugin, and its first tool.
fn plugin_grant(plugins: &Plugins, name: &str) -> Result<(Grant, Option<String>), Error> {
    let mut installed = plugins.list();
    installed.retain(|plugin| !plugin.is_built_in());
    let Some(plugin) = installed.iter().find(|plugin| plugin.manifest.name.eq_ignore_ascii_case(name)) else {
        let known = text::listed(installed.iter().map(|plugin| &plugin.manifest.name));
        return Err(Error::Usage(format!("no plugin `{name}` is installed; the installed ones are {known}")));
    };
    let first_tool = plugin.manifest.tools.first().map(|tool| tool.name.clone());
    Ok((Grant::Tool(plugin.manifest.name.clone()), first_tool))
}
