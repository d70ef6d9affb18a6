//! Listing, installing and removing plugins.

use std::sync::Arc;

use creel_runtime::Error;
use creel_tools::install::{self, Candidate, Offer};
use creel_tools::{Approval, Setup};

pub struct Plugins {
    pub(crate) setup: Arc<Setup>,
}

impl Plugins {
    /// The built-in ones, and then the installed ones.
    pub fn list(&self) -> Vec<Approval> {
        self.setup.plugins.all().map(|plugin| plugin.approval.clone()).collect()
    }

    /// Compiles a component and learns what it asks for. Nothing is installed.
    pub async fn examine(&self, wasm: Vec<u8>, offer: Offer) -> Result<Candidate, Error> {
        Ok(install::examine(&self.setup, wasm, offer).await?)
    }

    /// Fails if the candidate's names are taken.
    pub fn check(&self, candidate: &Candidate) -> Result<(), Error> {
        Ok(install::check(&self.setup, candidate)?)
    }

    pub fn install(&self, candidate: &Candidate) -> Result<(), Error> {
        Ok(install::install(&self.setup, candidate)?)
    }

    pub fn remove(&self, name: &str) -> Result<(), Error> {
        Ok(install::remove(&self.setup, name)?)
    }
}
