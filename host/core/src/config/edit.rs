//! Changes to the config file that keep its comments and layout.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::agent_entries::absolute;
use super::lock::EditLock;
use super::{Access, Config, ConfigError, SecretGrant, env, source};
use crate::rules::{NetRule, ProgramRule, ToolPattern};
use crate::{AgentId, Home, text};

/// Something that `creel grant` adds to an agent, and `creel revoke` takes away.
#[derive(Debug, Clone)]
pub enum Grant {
    Path(PathBuf, Access),
    Net(NetRule),
    Secret(SecretGrant),
    Program(ProgramRule),
    /// A third-party plugin or a tool, by name.
    Tool(String),
}

impl Grant {
    /// The grant as an item of its list in the config.
    fn to_json(&self) -> Value {
        match self {
            Self::Path(host, access) => {
                let host = env::escape(&host.to_string_lossy());
                json!({ "host": host, "access": if *access == Access::Write { "write" } else { "read" } })
            }
            Self::Net(rule) => rule.clone().into(),
            Self::Program(rule) => env::escape(rule.as_str()).into(),
            Self::Secret(SecretGrant { name, plugin: Some(plugin) }) => json!({ "name": name, "plugin": plugin }),
            Self::Secret(SecretGrant { name, .. }) | Self::Tool(name) => name.as_str().into(),
        }
    }
}

/// A tool policy of the config.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PolicyOf {
    Everyone,
    Subagents,
    Agent(AgentId),
}

/// A config file being edited. Other editors wait for this one, and nothing is written until the result has been
/// checked.
pub struct Editor {
    lock: EditLock,
    /// The file's text when it was opened.
    original: String,
    config: Config,
    root: CstRootNode,
}

impl Editor {
    pub fn open(home: Home, file: &Path) -> Result<Self, ConfigError> {
        let lock = EditLock::take(file)
            .map_err(|cause| ConfigError::about(file, format!("cannot edit the config: {cause}")))?;
        let original = source::read(&home, file)?;
        let config = Config::parse(home, file, &original)?;
        let root = CstRootNode::parse(&original, &source::options());
        let root = root.map_err(|error| ConfigError::about(file, error.to_string()))?;
        Ok(Self { lock, original, config, root })
    }

    /// Adds an agent with `fields` beside its id.
    pub fn add_agent(&self, id: &AgentId, fields: serde_json::Map<String, Value>) -> Result<(), ConfigError> {
        if self.config.agent(id).is_some() {
            return Err(self.error(format!("there is already an agent `{id}`")));
        }
        // Writes the implied `main` out, so that it does not vanish.
        self.agent_entry(&self.config.default_agent().id)?;
        let entry = match self.agents().object_value("entries").filter(|entries| !entries.properties().is_empty()) {
            Some(entries) => Some(entries.object_value_or_set(id.as_str())),
            None => self.agents().array_value_or_set("list").append(to_cst(json!({ "id": id }))).as_object(),
        };
        if let Some(entry) = entry {
            for (key, value) in fields {
                entry.append(&key, to_cst(value));
            }
        }
        Ok(())
    }

    pub fn remove_agent(&self, id: &AgentId) -> Result<(), ConfigError> {
        let entry = self.agent_entry(id)?;
        if self.config.agents.len() == 1 {
            return Err(self.error(format!("`{id}` is the only agent; add another first")));
        }
        entry.remove();
        Ok(())
    }

    /// Adds `grant` to the agent's own entry. Returns whether anything changed.
    pub fn grant(&self, id: &AgentId, grant: &Grant) -> Result<bool, ConfigError> {
        let entry = self.agent_entry(id)?;
        let list = list_for(&entry, grant);
        let mut was_denied = false;
        if let Grant::Tool(_) = grant
            && let Some(deny) = entry.object_value("tools").and_then(|tools| tools.array_value("deny"))
        {
            was_denied = self.remove_from(&deny, grant);
        }
        if let Some(existing) = self.items_about(&list, grant).first() {
            match grant {
                Grant::Path(_, Access::Write) => return Ok(set_access(existing, "write")),
                // The same site with other methods is another rule.
                Grant::Net(_) if existing.to_serde_value() != Some(grant.to_json()) => {}
                _ => return Ok(was_denied),
            }
        }
        list.append(to_cst(grant.to_json()));
        Ok(true)
    }

    /// Revoking `write` leaves the path readable. Fails if the agent's own entry holds no such grant.
    pub fn revoke(&self, id: &AgentId, grant: &Grant) -> Result<(), ConfigError> {
        let entry = self.agent_entry(id)?;
        let list = list_for(&entry, grant);
        let changed = match grant {
            // A deny entry holds whatever else admits the tool, and an allow list that lost its last entry would admit all.
            Grant::Tool(name) => {
                let deny = entry.object_value_or_set("tools").array_value_or_set("deny");
                self.remove_from(&deny, grant);
                deny.append(name.as_str().into());
                true
            }
            Grant::Path(_, Access::Write) => {
                let mut changed = false;
                for item in self.items_about(&list, grant) {
                    changed |= set_access(&item, "read");
                }
                changed
            }
            _ => self.remove_from(&list, grant),
        };
        if !changed {
            return Err(self.error(format!(
                "the entry of agent `{id}` holds no such grant; `creel explain` lists what it has, and \
                 agents.defaults.grants is edited by hand"
            )));
        }
        Ok(())
    }

    /// Takes out what admits a plugin that has been removed, so that no later one of its name inherits that. `names` are
    /// the plugin's and its tools'. Returns whether anything changed.
    pub fn forget_plugin(&self, plugin: &str, names: &[String]) -> bool {
        let root = self.root.object_value_or_set();
        let agents = root.object_value("agents");
        let inside = |key| agents.as_ref().and_then(|agents| agents.object_value(key));
        let listed = agents.iter().filter_map(|agents| agents.array_value("list")).flat_map(|list| list.elements());
        let keyed = inside("entries").into_iter().flat_map(|entries| entries.properties());
        let mut holders: Vec<CstObject> =
            listed.chain(keyed.filter_map(|entry| entry.value())).filter_map(|entry| entry.as_object()).collect();
        holders.extend(inside("defaults"));
        holders.extend(root.object_value("tools").and_then(|tools| tools.object_value("subagents")));
        holders.push(root);

        let mut changed = false;
        for holder in holders {
            let policy = |key| holder.object_value("tools").and_then(|tools| tools.array_value(key));
            for name in names {
                let grant = Grant::Tool(name.clone());
                changed |= policy("alsoAllow").is_some_and(|list| self.remove_from(&list, &grant));
                let allow = holder.object_value("tools").and_then(|tools| tools.get("allow"));
                for setting in [allow, holder.get("permissions")].into_iter().flatten() {
                    if let Some(list) = setting.array_value()
                        && self.remove_from(&list, &grant)
                    {
                        changed = true;
                        // Without an allow list, every tool would be admitted.
                        if list.elements().is_empty() {
                            setting.remove();
                            holder.object_value_or_set("tools").array_value_or_set("deny").append("*".into());
                        }
                    }
                }
            }
            let Some(secrets) = holder.object_value("grants").and_then(|grants| grants.array_value("secrets")) else {
                continue;
            };
            for name in self.config.secrets.keys() {
                let grant = SecretGrant { name: name.clone(), plugin: Some(plugin.into()) };
                changed |= self.remove_from(&secrets, &Grant::Secret(grant));
            }
        }
        changed
    }

    /// Takes `name` out of a policy's `ask` list.
    pub fn stop_asking(&self, policy: &PolicyOf, name: &ToolPattern) -> Result<(), ConfigError> {
        let root = self.root.object_value_or_set();
        let holder = match policy {
            PolicyOf::Everyone => Some(root),
            PolicyOf::Subagents => root.object_value("tools").and_then(|tools| tools.object_value("subagents")),
            PolicyOf::Agent(id) => Some(self.agent_entry(id)?),
        };
        let list = holder.and_then(|holder| holder.object_value("tools")?.array_value("ask"));
        for item in list.iter().flat_map(CstArray::elements) {
            let written = item.to_serde_value().unwrap_or_default();
            if ToolPattern::try_from(expanded(written.as_str().unwrap_or_default())).as_ref() == Ok(name) {
                item.remove();
            }
        }
        Ok(())
    }

    /// Checks the edited config, and replaces the file in one step.
    pub fn save(self) -> Result<Config, ConfigError> {
        let text = self.root.to_string();
        let file = &self.config.file;
        let config = Config::parse(self.config.home.clone(), file, &text).map_err(|error| {
            self.error(format!("not changed, because the result would be invalid: {}", error.message))
        })?;
        // A text editor takes no lock, and may have saved the file meanwhile.
        if source::read(&self.config.home, file)? != self.original {
            return Err(self.error("not changed, because another program has just written to it; try again".into()));
        }
        self.lock.replace(&text).map_err(|cause| self.error(format!("cannot write the config: {cause}")))?;
        Ok(config)
    }

    fn agents(&self) -> CstObject {
        self.root.object_value_or_set().object_value_or_set("agents")
    }

    /// The agent's object in the file. An agent that is only implied is written out first.
    fn agent_entry(&self, id: &AgentId) -> Result<CstObject, ConfigError> {
        let unknown = || {
            let known = text::listed(self.config.agents.iter().map(|agent| &agent.id));
            self.error(format!("unknown agent `{id}`; the known ones are {known}"))
        };
        self.config.agent(id).ok_or_else(unknown)?;
        let is_wanted = |name: &str| expanded(name).eq_ignore_ascii_case(id.as_str());
        if let Some(entries) = self.agents().object_value("entries") {
            for entry in entries.properties() {
                if entry.decoded_name().is_some_and(|name| is_wanted(&name)) {
                    return Ok(entry.object_value_or_set());
                }
            }
        }
        let list = self.agents().array_value_or_set("list");
        for entry in list.elements().iter().filter_map(CstNode::as_object) {
            let fields = entry.to_serde_value().unwrap_or_default();
            if fields["id"].as_str().is_some_and(is_wanted) {
                return Ok(entry);
            }
        }
        list.append(to_cst(json!({ "id": id }))).as_object().ok_or_else(unknown)
    }

    /// Removes the items that are about `grant`, and returns whether there were any.
    fn remove_from(&self, list: &CstArray, grant: &Grant) -> bool {
        let items = self.items_about(list, grant);
        let has_any = !items.is_empty();
        for item in items {
            item.remove();
        }
        has_any
    }

    fn items_about(&self, list: &CstArray, grant: &Grant) -> Vec<CstNode> {
        let mut items = list.elements();
        items.retain(|item| item.to_serde_value().is_some_and(|item| self.is_about(&item, grant)));
        items
    }

    /// Whether `item` names the same path, site, secret, program or tool as `grant`.
    fn is_about(&self, item: &Value, grant: &Grant) -> bool {
        let written = item.as_str().or(item["host"].as_str()).or(item["url"].as_str()).or(item["name"].as_str());
        let subject = expanded(written.unwrap_or_default());
        match grant {
            Grant::Path(path, _) => absolute(Path::new(&subject), &self.config.file).is_ok_and(|host| host == *path),
            Grant::Net(rule) => subject.parse::<NetRule>().is_ok_and(|other| other.url() == rule.url()),
            Grant::Secret(secret) => match item["plugin"].as_str() {
                Some(plugin) => subject == secret.name && secret.is_for(&expanded(plugin)),
                None => subject == secret.name && secret.plugin.is_none(),
            },
            Grant::Program(rule) => ProgramRule::try_from(subject).is_ok_and(|other| other == *rule),
            Grant::Tool(name) => subject.eq_ignore_ascii_case(name),
        }
    }

    fn error(&self, message: String) -> ConfigError {
        ConfigError::about(&self.config.file, message)
    }
}

/// The list of an agent's entry in which `grant` belongs. It is added if it is missing.
fn list_for(entry: &CstObject, grant: &Grant) -> CstArray {
    let key = match grant {
        Grant::Path(..) => "fs",
        Grant::Net(_) => "net",
        Grant::Secret(_) => "secrets",
        Grant::Program(_) => "programs",
        Grant::Tool(_) => return allowed_tools(entry),
    };
    entry.object_value_or_set("grants").array_value_or_set(key)
}

/// The agent's allow list if it has one, and otherwise `alsoAllow`. A new allow list would shut out every other tool.
fn allowed_tools(entry: &CstObject) -> CstArray {
    let allow = entry.array_value("permissions").or_else(|| entry.object_value("tools")?.array_value("allow"));
    match allow {
        Some(allow) if !allow.elements().is_empty() => allow,
        _ => entry.object_value_or_set("tools").array_value_or_set("alsoAllow"),
    }
}

fn expanded(text: &str) -> String {
    env::expand(text, env::variable).unwrap_or_default()
}

/// Sets the `access` of an item of `grants.fs`, and returns whether that changed it.
fn set_access(item: &CstNode, access: &str) -> bool {
    let Some(grant) = item.as_object() else { return false };
    if grant.to_serde_value().is_some_and(|fields| fields["access"].as_str().unwrap_or("read") == access) {
        return false;
    }
    if let Some(entry) = grant.get("access") {
        entry.set_value(access.into());
    } else {
        grant.append("access", access.into());
    }
    true
}

fn to_cst(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(to_cst).collect()),
        Value::Object(map) => CstInputValue::Object(map.into_iter().map(|(key, value)| (key, to_cst(value))).collect()),
    }
}
