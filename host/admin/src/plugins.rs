//! Listing, installing and removing plugins.

use std::path::Path;
use std::sync::Arc;

use creel_runtime::Error;
use creel_runtime::internal::on_a_thread;
use creel_tools::install::{self, Candidate, Offer};
use creel_tools::{Approval, Setup};

use crate::plugin_report::{self, PluginInfo};

pub struct Plugins {
    pub(crate) setup: Arc<Setup>,
}

impl Plugins {
    /// The built-in ones, and then the installed ones.
    pub fn list(&self) -> Vec<Approval> {
        self.setup.plugins.all().map(|plugin| plugin.approval.clone()).collect()
    }

    /// As [`Self::list`], with each one's users and health, and with those that are damaged.
    pub async fn report(&self) -> Result<Vec<PluginInfo>, Error> {
        let setup = self.setup.clone();
        on_a_thread(move || plugin_report::report(&setup)).await
    }

    /// Compiles a component and learns what it asks for. Nothing is installed.
    pub async fn examine(&self, wasm: Vec<u8>, offer: Offer) -> Result<Candidate, Error> {
        Ok(install::examine(&self.setup, wasm, offer).await?)
    }

    /// The plugin with this name, if there is one. `has_terms` is whether the operator said more of it than its name.
    pub fn inspect(&self, name: &str, has_terms: bool) -> Result<Option<Approval>, Error> {
        let found = self.list().into_iter().find(|plugin| plugin.manifest.name == name);
        if found.is_some() && has_terms {
            return Err(Error::Usage("an installed plugin is inspected by its name alone".into()));
        }
        Ok(found)
    }

    /// What could not be installed should not be published.
    pub async fn check_publishable(&self, wasm: Vec<u8>, file: &Path) -> Result<(), Error> {
        let offer = Offer { source: format!("{file:?}"), file_stem: "pushed".into(), ..Offer::default() };
        self.examine(wasm, offer).await.map(drop)
    }

    /// Fails if the candidate's names are taken.
    pub fn check(&self, candidate: &Candidate) -> Result<(), Error> {
        Ok(install::check(&self.setup, candidate)?)
    }

    /// `consents` asks the operator. It is not called for creel's own plugin, or for an update that asks for nothing new.
    pub fn install(&self, candidate: &Candidate, consents: impl FnOnce() -> Result<bool, Error>) -> Result<(), Error> {
        let must_ask = candidate.needs_consent() && !candidate.approval.is_built_in();
        if must_ask && !consents()? {
            return Err(Error::Failed("not installed; answer y, or pass --yes, to consent".into()));
        }
        Ok(install::install(&self.setup, candidate)?)
    }

    pub fn remove(&self, name: &str) -> Result<(), Error> {
        Ok(install::remove(&self.setup, name)?)
    }
}
