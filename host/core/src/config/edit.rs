//! Changes to the config file that keep its comments and layout.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde_json::{Value, json};

use super::lock::EditLock;
use super::{Access, Config, ConfigError, env, source, validate};
use crate::rules::NetRule;
use crate::{AgentId, Home, text};

/// Something that `creel grant` adds to an agent, and `creel revoke` takes away.
#[derive(Debug, Clone)]
pub enum Grant {
    Path(PathBuf, Access),
    Net(NetRule),
    Secret(String),
    /// A third-party plugin or a tool, by name.
    Tool(String),
}

/// A config file being edited. Other editors wait for this one, and nothing is written until the result has been
/// checked.
pub struct Editor {
    lock: EditLock,
    /// The text that was read.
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
        self.agent(&self.config.default_agent().id)?;
        let entry = match self.agents().object_value("entries").filter(|entries| !entries.properties().is_empty()) {
            Some(entries) => Some(entries.object_value_or_set(id.as_str())),
            None => self.agents().array_value_or_set("list").append(input(json!({ "id": id }))).as_object(),
        };
        entry
            .iter()
            .for_each(|entry| fields.iter().for_each(|(key, value)| drop(entry.append(key, input(value.clone())))));
        Ok(())
    }

    pub fn remove_agent(&self, id: &AgentId) -> Result<(), ConfigError> {
        let entry = self.agent(id)?;
        if self.config.agents.len() == 1 {
            return Err(self.error(format!("`{id}` is the only agent; add another first")));
        }
        entry.remove();
        Ok(())
    }

    /// Returns whether anything changed.
    pub fn grant(&self, id: &AgentId, grant: &Grant) -> Result<bool, ConfigError> {
        let entry = self.agent(id)?;
        let list = self.list(&entry, grant);
        let lifted = match grant {
            Grant::Tool(_) => entry
                .object_value("tools")
                .and_then(|tools| tools.array_value("deny"))
                .is_some_and(|deny| self.remove(&deny, grant)),
            _ => false,
        };
        let existing =
            list.elements().into_iter().find(|item| item.to_serde_value().is_some_and(|item| self.same(&item, grant)));
        let value = match (grant, existing) {
            (Grant::Path(_, Access::Write), Some(item)) => return Ok(set_access(item.as_object(), "write")),
            (Grant::Net(rule), Some(item)) if item.to_serde_value() != Some(rule.clone().into()) => rule.clone().into(),
            (_, Some(_)) => return Ok(lifted),
            (Grant::Path(host, access), None) => {
                let host = host.to_string_lossy().replace("${", "$${");
                json!({ "host": host, "access": if *access == Access::Write { "write" } else { "read" } })
            }
            (Grant::Net(rule), None) => rule.clone().into(),
            (Grant::Secret(name) | Grant::Tool(name), None) => name.as_str().into(),
        };
        list.append(input(value));
        Ok(true)
    }

    /// Revoking `write` leaves the path readable. Fails if the agent's own entry holds no such grant.
    pub fn revoke(&self, id: &AgentId, grant: &Grant) -> Result<(), ConfigError> {
        let entry = self.agent(id)?;
        let list = self.list(&entry, grant);
        let changed = match grant {
            // A deny entry holds whatever else admits the tool, and an allow list that lost its last entry would admit all.
            Grant::Tool(name) => {
                let deny = entry.object_value_or_set("tools").array_value_or_set("deny");
                self.remove(&deny, grant);
                deny.append(name.as_str().into());
                true
            }
            Grant::Path(_, Access::Write) => {
                let items = list
                    .elements()
                    .into_iter()
                    .filter(|item| item.to_serde_value().is_some_and(|item| self.same(&item, grant)));
                items.filter(|item| set_access(item.as_object(), "read")).count() > 0
            }
            _ => self.remove(&list, grant),
        };
        let missing = || {
            self.error(format!("the entry of agent `{id}` holds no such grant; `creel explain` lists what it has, and agents.defaults.grants is edited by hand"))
        };
        changed.then_some(()).ok_or_else(missing)
    }

    /// Checks the edited config, and replaces the file in one step.
    pub fn save(self) -> Result<Config, ConfigError> {
        let (text, file) = (self.root.to_string(), &self.config.file);
        let config = Config::parse(self.config.home.clone(), file, &text).map_err(|error| {
            self.error(format!("not changed, because the result would be invalid: {}", error.message))
        })?;
        // A text editor takes no lock.
        if source::read(&self.config.home, file)? != self.original {
            return Err(self.error("not changed, because another program has just written to it; try again".into()));
        }
        self.lock.replace(&text).map_err(|cause| self.error(format!("cannot write the config: {cause}")))?;
        Ok(config)
    }

    fn agents(&self) -> CstObject {
        self.root.object_value_or_set().object_value_or_set("agents")
    }

    fn agent(&self, id: &AgentId) -> Result<CstObject, ConfigError> {
        let known = || text::listed(self.config.agents.iter().map(|agent| &agent.id));
        let unknown = || self.error(format!("unknown agent `{id}`; the known ones are {}", known()));
        self.config.agent(id).ok_or_else(unknown)?;
        let is_it = |name: Option<String>| name.is_some_and(|name| expanded(&name).eq_ignore_ascii_case(id.as_str()));
        let keyed = self.agents().object_value("entries").map(|entries| entries.properties()).unwrap_or_default();
        if let Some(entry) = keyed.iter().find(|entry| is_it(entry.decoded_name())) {
            return Ok(entry.object_value_or_set());
        }
        let list = self.agents().array_value_or_set("list");
        let mut listed = list.elements().into_iter().filter_map(|item| item.as_object());
        let found =
            listed.find(|entry| is_it(entry.to_serde_value().and_then(|entry| entry["id"].as_str().map(Into::into))));
        found.or_else(|| list.append(input(json!({ "id": id }))).as_object()).ok_or_else(unknown)
    }

    /// The list of the agent's entry in which `grant` belongs.
    fn list(&self, entry: &CstObject, grant: &Grant) -> CstArray {
        let key = match grant {
            Grant::Path(..) => "fs",
            Grant::Net(_) => "net",
            Grant::Secret(_) => "secrets",
            Grant::Tool(_) => {
                let allow =
                    entry.array_value("permissions").or_else(|| entry.object_value("tools")?.array_value("allow"));
                let allow = allow.filter(|allow| !allow.elements().is_empty());
                return allow.unwrap_or_else(|| entry.object_value_or_set("tools").array_value_or_set("alsoAllow"));
            }
        };
        entry.object_value_or_set("grants").array_value_or_set(key)
    }

    fn remove(&self, list: &CstArray, grant: &Grant) -> bool {
        let matching = list
            .elements()
            .into_iter()
            .filter(|item| item.to_serde_value().is_some_and(|item| self.same(&item, grant)));
        matching.map(|item| item.remove()).count() > 0
    }

    /// Whether `item` is about the same path, site or name as `grant`.
    fn same(&self, item: &Value, grant: &Grant) -> bool {
        let text = item.as_str().or(item["host"].as_str()).or(item["url"].as_str()).map(expanded).unwrap_or_default();
        match grant {
            Grant::Path(path, _) => {
                validate::absolute(Path::new(&text), &self.config.file).is_ok_and(|host| host == *path)
            }
            Grant::Net(rule) => text.parse::<NetRule>().is_ok_and(|other| other.url() == rule.url()),
            Grant::Secret(name) => text == *name,
            Grant::Tool(name) => text.eq_ignore_ascii_case(name),
        }
    }

    fn error(&self, message: String) -> ConfigError {
        ConfigError::about(&self.config.file, message)
    }
}

fn expanded(text: &str) -> String {
    env::expand(text, env::variable).unwrap_or_default()
}

/// Returns whether the access changed.
fn set_access(grant: Option<CstObject>, access: &str) -> bool {
    let current = |grant: &CstObject| {
        grant.to_serde_value().is_some_and(|grant| grant["access"].as_str().unwrap_or("read") == access)
    };
    let Some(grant) = grant.filter(|grant| !current(grant)) else { return false };
    match grant.get("access") {
        Some(entry) => entry.set_value(access.into()),
        None => drop(grant.append("access", access.into())),
    }
    true
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(map) => CstInputValue::Object(map.into_iter().map(|(key, value)| (key, input(value))).collect()),
    }
}
