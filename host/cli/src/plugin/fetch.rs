//! Gets a component from where the user says, and learns what it asks for.

use std::path::{Path, PathBuf};

use clap::Args;
use creel_admin::{Admin, Candidate, Digest, PluginSource, Terms};
use creel_core::Needs;
use creel_core::path::GuestPath;
use creel_core::rules::NetRule;
use creel_runtime::Error;

use super::{download, oci, project, python};
use crate::outcome::Result;
use crate::output::note;

const FOREIGN: &str = "For an MCP server, or a component that was not written for creel";
const NEEDS: &str = "What it may do. For a creel plugin, each narrows what it asks for of that kind";

#[derive(Args, Clone)]
pub struct Flags {
    /// Refuse it unless the component has this sha256:… digest.
    #[arg(long, value_parser = |text: &str| Digest::try_from(text.to_string()))]
    pub digest: Option<Digest>,
    /// Its name; the file's unless given.
    #[arg(long, help_heading = FOREIGN)]
    name: Option<String>,
    /// A guest path that it may read.
    #[arg(long, value_name = "PATH", help_heading = NEEDS)]
    read: Vec<String>,
    /// A guest path that it may write.
    #[arg(long, value_name = "PATH", help_heading = NEEDS)]
    write: Vec<String>,
    /// A network rule that it may use.
    #[arg(long, value_name = "RULE", help_heading = NEEDS)]
    net: Vec<NetRule>,
    /// A secret that the host may add to its requests.
    #[arg(long, value_name = "NAME", help_heading = NEEDS)]
    secret: Vec<String>,
    /// A Wassette policy file, in place of one that comes with it.
    #[arg(long, value_name = "FILE", help_heading = FOREIGN)]
    policy: Option<PathBuf>,
}

impl Flags {
    /// Whether any flag was given beside the source.
    pub fn has_terms(&self) -> bool {
        let has_needs =
            !(self.read.is_empty() && self.write.is_empty() && self.net.is_empty() && self.secret.is_empty());
        has_needs || self.digest.is_some() || self.name.is_some() || self.policy.is_some()
    }

    pub fn into_terms(self) -> Result<Terms> {
        let paths = |paths: Vec<String>| paths.into_iter().map(GuestPath::new).collect();
        let needs = Needs {
            read: paths(self.read),
            write: paths(self.write),
            net: self.net,
            secrets: self.secret,
            ..Needs::default()
        };
        let policy = self.policy.as_deref().map(read_policy).transpose()?;
        Ok(Terms { digest: self.digest, name: self.name, needs, policy })
    }
}

/// `path` is a component, or a project that has been built.
pub fn read_component(path: &Path) -> Result<Vec<u8>> {
    let file = if path.is_dir() { path.join(project::OUTPUT) } else { path.into() };
    creel_admin::read_component(&file).map_err(|error| Error::Failed(error.to_string()))
}

fn read_policy(file: &Path) -> Result<String> {
    std::fs::read_to_string(file).map_err(|error| Error::Usage(format!("cannot read {}: {error}", file.display())))
}

/// Fetches the component, and learns what it asks for.
pub async fn examine(admin: &Admin, source: &str, flags: Flags) -> Result<Candidate> {
    let (place, mut offer) = PluginSource::resolve(source, flags.into_terms()?)?;
    let wasm = match place {
        PluginSource::Registry => {
            let mut reference = oci::Reference::parse(source)?;
            let (wasm, policy) = reference.pull().await?;
            if let Some(policy) = policy {
                creel_admin::add_published_policy(&mut offer, policy, reference.is_pinned())?;
            }
            wasm
        }
        PluginSource::Download { may_use_plain_http } => {
            download::component(source, may_use_plain_http).await.map_err(|error| error.at(source))?
        }
        PluginSource::Python => {
            note("Building CPython as a component, with componentize-py. This takes a minute or two.");
            read_component(&python::build(&admin.config().home)?)?
        }
        PluginSource::Path(path) => read_component(&path)?,
    };
    admin.plugins().examine(wasm, offer).await
}
