//! One plugin, and the check that its code is what was approved.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use creel_core::{Manifest, Needs};
use creel_sandbox::commands::CommandCode;
use creel_sandbox::{Digest, Guest, LoadError, Sandbox};
use tokio::sync::OnceCell;

use crate::lazy_sandbox::LazySandbox;
use crate::servers::CodeIsGone;
use crate::{Approval, Kind};

pub const MAX_COMPONENT_BYTES: u64 = 128 << 20;

#[derive(Debug, thiserror::Error)]
pub enum PluginError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, std::io::Error),
    #[error("{} is over the limit of 128 MiB", .0.display())]
    TooLarge(PathBuf),
    #[error("its file is not the one that was approved ({0})")]
    Changed(Digest),
    #[error("{0}; approve it again with `creel plugin install`")]
    NeedsApproval(Box<Self>),
    #[error(transparent)]
    CodeIsGone(#[from] CodeIsGone),
    #[error("{0}")]
    Sandbox(#[from] Arc<LoadError>),
    #[error("{0}")]
    Compiler(#[from] tokio::task::JoinError),
    #[error("the plugin {0} cannot be loaded: {1}")]
    CannotLoad(String, Box<Self>),
    #[error("this run began with another version of wasm/{0}; send the message again")]
    VersionIsGone(String),
}

#[derive(Clone)]
pub(crate) enum Code {
    Embedded(&'static [u8]),
    /// The plugin's folder.
    Installed(PathBuf),
}

pub struct Plugin {
    pub approval: Approval,
    code: Code,
    sandbox: Arc<LazySandbox>,
    guest: OnceCell<Guest>,
}

impl Plugin {
    pub(crate) fn new(approval: Approval, code: Code, sandbox: Arc<LazySandbox>) -> Arc<Self> {
        Arc::new(Self { approval, code, sandbox, guest: OnceCell::new() })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.approval.manifest
    }

    pub fn name(&self) -> &str {
        &self.approval.manifest.name
    }

    pub fn is_brain(&self) -> bool {
        self.approval.kind == Kind::Agent
    }

    pub fn is_third_party(&self) -> bool {
        !self.approval.is_built_in()
    }

    /// Whether it is creel's own plugin of this name.
    pub(crate) fn is_own(&self, name: &str) -> bool {
        !self.is_third_party() && self.name() == name
    }

    /// Whether it lies in the home, and not in the binary.
    pub fn is_installed(&self) -> bool {
        matches!(self.code, Code::Installed(_))
    }

    /// `None` for a built-in, which has whatever the session has.
    pub fn approved_needs(&self) -> Option<&Needs> {
        self.is_third_party().then_some(&self.manifest().needs)
    }

    /// The version that a run began with. An update leaves it on disk.
    pub fn earlier_version(&self, digest: &str) -> Result<Arc<Self>, PluginError> {
        let digest = Digest::try_from(digest.to_string()).ok().filter(|_| self.is_installed());
        let digest = digest.ok_or_else(|| PluginError::VersionIsGone(self.name().into()))?;
        Ok(Self::new(Approval { digest, ..self.approval.clone() }, self.code.clone(), self.sandbox.clone()))
    }

    /// Whether its file is still the one that was approved, or a server's code is still there.
    pub fn verify(&self) -> Result<(), PluginError> {
        if let Some(server) = &self.approval.server {
            return Ok(server.check_code(self.sandbox.home())?);
        }
        self.code.read(&self.approval.digest).map(drop)
    }

    /// Its component, which is compiled or taken from the cache on first use, and the sandbox that runs it.
    pub async fn guest(&self) -> Result<(&Sandbox, &Guest), PluginError> {
        let guest = self.guest.get_or_try_init(|| self.load()).await;
        let guest = guest.map_err(|cause| PluginError::CannotLoad(self.name().into(), Box::new(cause)))?;
        Ok((self.sandbox.get()?, guest))
    }

    async fn load(&self) -> Result<Guest, PluginError> {
        let (sandbox, code, digest) = (self.sandbox.clone(), self.code.clone(), self.approval.digest.clone());
        tokio::task::spawn_blocking(move || Ok(sandbox.load(&digest, &code.read(&digest)?)?)).await?
    }
}

#[async_trait]
impl CommandCode for Plugin {
    async fn component(&self) -> Result<(&Sandbox, &Guest), String> {
        self.guest().await.map_err(|error| error.to_string())
    }
}

impl Code {
    fn read(&self, digest: &Digest) -> Result<Cow<'static, [u8]>, PluginError> {
        let folder = match self {
            Self::Embedded(wasm) => return Ok(Cow::Borrowed(wasm)),
            Self::Installed(folder) => folder,
        };
        let cause = match read_component(&folder.join(format!("{}.wasm", digest.hex()))) {
            Ok(wasm) if Digest::of(&wasm) == *digest => return Ok(Cow::Owned(wasm)),
            Ok(_) => PluginError::Changed(digest.clone()),
            Err(error) => error,
        };
        Err(PluginError::NeedsApproval(Box::new(cause)))
    }
}

pub fn read_component(path: &Path) -> Result<Vec<u8>, PluginError> {
    let mut wasm = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_COMPONENT_BYTES + 1).read_to_end(&mut wasm));
    let length = read.map_err(|error| PluginError::Unreadable(path.into(), error))?;
    if length as u64 > MAX_COMPONENT_BYTES {
        return Err(PluginError::TooLarge(path.into()));
    }
    Ok(wasm)
}
