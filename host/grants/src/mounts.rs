//! Where host folders appear in a guest's filesystem.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use creel_core::config::Access;
use creel_core::path::{GuestPath, within};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MountKind {
    Workspace,
    Tmp,
    Data,
    Granted,
    /// The `HOME` of one compartment's programs.
    ProgramHome,
    /// Where one session keeps the whole output of its commands.
    Output,
}

impl MountKind {
    /// Whether it lies in creel's own home, where nobody works outside the sandbox.
    pub fn is_scratch(self) -> bool {
        !matches!(self, Self::Workspace | Self::Granted)
    }

    /// Whether somebody with more authority may work in it too: the owner, or another session.
    pub fn is_shared(self) -> bool {
        !matches!(self, Self::ProgramHome | Self::Output)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Mount {
    pub kind: MountKind,
    pub guest: PathBuf,
    /// Free of links. Every rule is judged on host paths, so two mounts of one folder cannot disagree.
    pub host: PathBuf,
    /// The host path as the config spells it, which may pass through links.
    pub spelt: PathBuf,
    pub access: Access,
}

impl Mount {
    /// A mount answers to its host path too, because models and people use both.
    pub fn spellings(&self) -> [&Path; 3] {
        [&self.host, &self.spelt, &self.guest]
    }
}

#[derive(Debug, Clone, Default)]
pub struct Mounts(pub(crate) Vec<Mount>);

impl Mounts {
    pub fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.iter()
    }

    pub fn of_kind(&self, kind: MountKind) -> Option<&Mount> {
        self.iter().find(|mount| mount.kind == kind)
    }

    /// The mount that `path` lies in, and its host path before any links.
    pub fn locate(&self, path: &GuestPath) -> Option<(&Mount, PathBuf)> {
        let path = path.as_path();
        let spellings = self.iter().flat_map(|mount| mount.spellings().map(|spelling| (mount, spelling)));
        let (mount, prefix) =
            spellings.filter(|(_, spelling)| within(path, spelling)).max_by_key(|(mount, spelling)| {
                (spelling.as_os_str().len(), *spelling == mount.guest, mount.access == Access::Write)
            })?;
        Some((mount, creel_core::path::join(&mount.host, path.strip_prefix(prefix).ok()?)))
    }

    /// The innermost mount that holds `host`.
    pub fn holding(&self, host: &Path) -> Option<&Mount> {
        let holders = self.iter().filter(|mount| within(host, &mount.host));
        holders.max_by_key(|mount| (mount.host.as_os_str().len(), mount.access == Access::Write))
    }

    /// `host` as a guest would spell it.
    pub fn guest_path(&self, host: &Path) -> PathBuf {
        let inside = self.holding(host).and_then(|mount| Some((mount, host.strip_prefix(&mount.host).ok()?)));
        inside.map_or_else(|| host.into(), |(mount, rest)| creel_core::path::join(&mount.guest, rest))
    }

    /// Whether `path` is a folder on the way to a mount.
    pub fn leads_to_mount(&self, path: &GuestPath) -> bool {
        let mut spellings = self.iter().flat_map(Mount::spellings);
        spellings.any(|spelling| spelling != path.as_path() && within(spelling, path.as_path()))
    }

    /// The names in `folder` that are mounts or lead to one.
    pub fn names_in<'a>(&'a self, folder: &'a GuestPath) -> impl Iterator<Item = &'a OsStr> {
        self.iter().filter_map(|mount| mount.guest.strip_prefix(folder.as_path()).ok()?.iter().next())
    }
}
