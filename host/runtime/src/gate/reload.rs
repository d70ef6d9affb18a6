//! A gate is worked out from one config. After an edit, its calls pass one that is worked out from the new config.

use std::sync::Arc;

use creel_core::config::models::COMPONENT_PREFIX;
use creel_grants::{Narrower, Refusal, Step};

use super::Gate;
use crate::{Host, brain};

impl Gate {
    /// The gate that a call of `tool` must pass in this one's place, if the operator has changed anything.
    ///
    /// It has the same chain, so every narrowing by a parent, a sender or a brain still binds.
    pub fn successor(&self, tool: &str) -> Result<Option<Arc<Self>>, Refusal> {
        let known = self.reloader.host();
        let plugin = known.plugins.tool(tool).and_then(|tool| tool.plugin.as_deref());
        let installed = plugin.filter(|plugin| plugin.is_installed()).map(|plugin| plugin.manifest.name.as_str());
        let host = self.reloader.refresh_for(&known.config, installed.into_iter().chain(self.own_brain()));
        self.successor_on(host)
    }

    pub fn successor_on(&self, host: Arc<Host>) -> Result<Option<Arc<Self>>, Refusal> {
        if Arc::ptr_eq(&host, &self.host) {
            return Ok(None);
        }
        let mut successor = self.successor.lock();
        if successor.as_ref().is_none_or(|gate| !Arc::ptr_eq(&gate.host, &host)) {
            *successor = Some(Arc::new(self.rebuild(host)?));
        }
        Ok(successor.clone())
    }

    fn rebuild(&self, host: Arc<Host>) -> Result<Self, Refusal> {
        let refuse = |reason: String| Refusal::new("go on with this turn", "host", reason, None);
        let chain = match self.own_brain() {
            // What the operator allows a brain is written into the chain, so it must be added afresh.
            Some(plugin) => brain::bind(&host, &self.chain, &format!("{COMPONENT_PREFIX}{plugin}")).map_err(refuse)?,
            None => self.chain.clone(),
        };
        let gate = Self::for_session(host, chain, self.session.clone())?;
        // A turn's paths, and the limits that it has put on its children, mean the folder that it began in.
        if self.session.is_some() && gate.authority.workspace() != self.authority.workspace() {
            return Err(refuse("the workspace has been changed; the next turn works in the new one".into()));
        }
        Ok(gate)
    }

    /// The component that takes this gate's turn, if it is not a model.
    fn own_brain(&self) -> Option<&str> {
        self.brain.get().map(String::as_str)
    }

    /// Says which model takes the turn. A chain also holds the brains of ancestors and senders, so it cannot tell.
    pub fn set_model(&self, model: &str) {
        let Some(name) = model.strip_prefix(COMPONENT_PREFIX) else { return };
        let is_bound = |step: &Step| matches!(step, Step::Narrow(only) if matches!(&only.by, Narrower::Brain { plugin, .. } if plugin == name));
        if self.chain.steps.iter().any(is_bound) {
            self.brain.get_or_init(|| name.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Options, Runtime};

    /// An outside agent's requests come this way.
    #[tokio::test]
    async fn work_in_a_tools_place_is_refused_once_the_tool_is_revoked() {
        let home = tempfile::tempdir().unwrap();
        let caller = Runtime::open(Options::default().home(home.path())).unwrap().caller(None).unwrap();
        let is_admitted = || caller.gate.admit_sandboxed("write", &mut caller.gate.record("write", "{}")).is_ok();
        assert!(is_admitted());
        std::fs::write(home.path().join("creel.json5"), "{ tools: { deny: ['write'] } }").unwrap();
        assert!(!is_admitted());
    }
}
