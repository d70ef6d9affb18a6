//! What an owner's yes to `request_access` adds.

use std::fmt;
use std::path::{Path, PathBuf};

use creel_core::config::{Access, FsGrant, Grant, Grants};
use creel_core::rules::{NetRule, ProgramRule};
use creel_core::text::shell_word;
use serde::{Deserialize, Serialize};

use crate::Disk;

/// One grant more in an agent's own layer. The store keeps it as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ExtraGrant {
    /// A host path, free of links.
    Read(PathBuf),
    Write(PathBuf),
    Net(NetRule),
    Program(ProgramRule),
}

impl ExtraGrant {
    pub fn path(&self) -> Option<&Path> {
        if let Self::Read(path) | Self::Write(path) = self { Some(path) } else { None }
    }

    /// As `creel grant` would write it to the config.
    pub fn for_config(&self) -> Grant {
        match self.clone() {
            Self::Read(path) => Grant::Path(path, Access::Read),
            Self::Write(path) => Grant::Path(path, Access::Write),
            Self::Net(rule) => Grant::Net(rule),
            Self::Program(rule) => Grant::Program(rule),
        }
    }

    pub(crate) fn add_to(&self, grants: &mut Grants, disk: Disk) {
        match self {
            // The owner has approved that place, and not wherever a link may lead it since.
            Self::Read(path) | Self::Write(path) if (disk.trail)(path).real != *path => {}
            Self::Read(path) | Self::Write(path) => {
                let access = if matches!(self, Self::Write(_)) { Access::Write } else { Access::Read };
                match grants.fs.iter_mut().find(|known| (disk.trail)(&known.host).real == *path) {
                    Some(known) if access == Access::Write => known.access = access,
                    Some(_) => {}
                    None => grants.fs.push(FsGrant { host: path.clone(), guest: Some(path.clone()), access }),
                }
            }
            Self::Net(rule) => grants.net.push(rule.clone()),
            Self::Program(rule) => grants.programs.push(rule.clone()),
        }
    }
}

/// What it lets a session do, to follow "may" or "asks to".
impl fmt::Display for ExtraGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |path: &Path| shell_word(&path.to_string_lossy()).into_owned();
        match self {
            Self::Read(path) => write!(f, "read {} and all that it holds", word(path)),
            Self::Write(path) => write!(f, "read, change and delete {} and all that it holds", word(path)),
            Self::Net(rule) => write!(f, "send any request to {}", rule.url()),
            Self::Program(rule) if rule.is_any() => f.write_str("start any program, confined"),
            Self::Program(rule) => write!(f, "start {} with any arguments, confined", shell_word(rule.as_str())),
        }
    }
}
