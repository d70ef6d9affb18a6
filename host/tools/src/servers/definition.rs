//! How an installed server is reached. It is stored in `plugin.json`, so its fields are never renamed.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use creel_core::rules::NetRule;
use creel_core::{Home, Manifest, text};
use creel_grants::{Authority, Permit, ServerCode};
use serde::{Deserialize, Serialize};
use url::{Position, Url};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    pub endpoint: Endpoint,
    /// How long it stays up without a call.
    pub idle_seconds: u32,
    /// The version of MCP that it spoke at install.
    pub protocol: String,
    /// The server's own name for each tool that is not simply `<plugin>_<its name>`.
    pub renamed: BTreeMap<String, String>,
    /// Set for [`Code::Package`].
    pub fetched: Option<Fetched>,
}

/// What the operator consents to, beside a server's needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Endpoint {
    Local(Local),
    Remote(Remote),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Local {
    pub code: Code,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The variables that get a stand-in, each with the name of the secret that it stands for.
    pub keys: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Code {
    /// A program on the machine, and the places outside the system's folders that hold its code.
    Installed {
        program: String,
        places: Vec<PathBuf>,
    },
    Package(Package),
}

/// A package that creel fetches at install, in place of `npx` or `uvx`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub manager: Manager,
    /// Its name, without a version.
    pub name: String,
    /// What the package manager is asked for.
    pub requirement: String,
    /// Which of its programs to start, if the command said.
    pub program: Option<String>,
    pub registry: Url,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Npm,
    Pip,
}

/// A package as it lies in creel's home.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fetched {
    /// Its name in [`packages_folder`]: the plugin's name, a dot and an id.
    pub folder: String,
    /// The program's path, as the server sees it.
    pub program: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub url: Url,
    /// Headers for every request. None of them is a secret.
    pub headers: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("its code at {} is gone, or has become a link; install it again", text::one_line(&.0.to_string_lossy()))]
pub struct CodeIsGone(PathBuf);

impl Server {
    /// `None` if it cannot run under this authority.
    pub(crate) fn permit(&self, manifest: &Manifest, authority: &Authority) -> Option<Permit> {
        let Manifest { name, needs, .. } = manifest;
        match &self.endpoint {
            Endpoint::Remote(remote) => {
                Some(authority.permit_for_remote_server(name, needs, &[rule_for(&remote.url).ok()?]))
            }
            Endpoint::Local(Local { code: Code::Installed { places, .. }, .. }) => {
                authority.permit_for_local_server(name, needs, ServerCode::Places(places))
            }
            Endpoint::Local(_) => {
                let folder = self.package_folder(&authority.config().home)?;
                authority.permit_for_local_server(name, needs, ServerCode::Package(&folder))
            }
        }
    }

    pub(crate) fn package_folder(&self, home: &Home) -> Option<PathBuf> {
        self.fetched.as_ref().map(|fetched| packages_folder(home).join(&fetched.folder))
    }

    /// The program that a local server starts.
    pub(crate) fn program(&self) -> Option<&str> {
        match &self.endpoint {
            Endpoint::Local(Local { code: Code::Installed { program, .. }, .. }) => Some(program),
            _ => self.fetched.as_ref().map(|fetched| fetched.program.as_str()),
        }
    }

    /// What a list of programs may call a local server. A package names its own program, so that name does not count.
    pub(crate) fn program_spellings<'a>(&'a self, plugin: &'a str) -> Option<[&'a str; 2]> {
        let Endpoint::Local(Local { code, .. }) = &self.endpoint else { return None };
        Some(match code {
            Code::Installed { program, .. } => [program, program.rsplit('/').next().unwrap_or_default()],
            Code::Package(Package { manager: Manager::Npm, .. }) => ["npx", plugin],
            Code::Package(Package { manager: Manager::Pip, .. }) => ["uvx", plugin],
        })
    }

    pub(crate) fn check_code(&self, home: &Home) -> Result<(), CodeIsGone> {
        let gone = match &self.endpoint {
            Endpoint::Local(Local { code: Code::Installed { places, .. }, .. }) => {
                places.iter().find(|place| !place.canonicalize().is_ok_and(|real| real == **place)).cloned()
            }
            _ => self.package_folder(home).filter(|folder| !folder.exists()),
        };
        gone.map_or(Ok(()), |place| Err(CodeIsGone(place)))
    }
}

impl Package {
    /// The sites that it is fetched from.
    pub fn sites(&self) -> Vec<String> {
        let mut sites = vec![self.registry.origin().ascii_serialization()];
        if self.registry.host_str() == Some("pypi.org") {
            sites.push("https://files.pythonhosted.org".into());
        }
        sites
    }
}

/// The command, or the address without its query.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Local { code, args, .. } = match self {
            Self::Remote(remote) => return f.write_str(&remote.url[..Position::AfterPath]),
            Self::Local(local) => local,
        };
        let mut words: Vec<&str> = match code {
            Code::Installed { program, .. } => vec![program],
            Code::Package(Package { manager, requirement, program, .. }) => match (manager, program) {
                (Manager::Npm, None) => vec!["npx", requirement],
                (Manager::Npm, Some(program)) => vec!["npx", "--package", requirement, program],
                (Manager::Pip, None) => vec!["uvx", requirement],
                (Manager::Pip, Some(program)) => vec!["uvx", "--from", requirement, program],
            },
        };
        words.extend(args.iter().map(String::as_str));
        f.write_str(&words.into_iter().map(text::shell_word).collect::<Vec<_>>().join(" "))
    }
}

/// The network rule for one address.
pub(super) fn rule_for(url: &Url) -> Result<NetRule, String> {
    url[..Position::AfterPath].parse()
}

/// Whether the URL is this machine's, and so may be reached without TLS.
pub fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// Whether nobody on the way can read or change what is sent to `url`.
pub(super) fn is_safe_to_use(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// The folder of all fetched packages. No plugin's name starts with a dot.
pub(crate) fn packages_folder(home: &Home) -> PathBuf {
    home.plugins().join(".packages")
}

/// Each package that has been fetched for this plugin.
pub(crate) fn packages_of(home: &Home, plugin: &str) -> Vec<PathBuf> {
    let all = packages_folder(home).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    all.filter(|folder| folder.file_stem().map(Path::new) == Some(Path::new(plugin))).collect()
}
