//! Operations that change one name: making, removing, dating and linking.

use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;
use creel_core::path::{GuestPath, join, within};
use creel_grants::FileOp;
use rustix::fs::{AtFlags, Timestamps};
use rustix::io::Errno;

use super::disk::{Walked, walk};
use super::error::Result;
use super::files::Files;
use super::hold::{Hold, Purpose};
use super::resolve::{Location, Place};
use super::usage::{release, size_of_entry};

impl Files {
    /// The name itself, never what a link of that name leads to.
    pub(super) fn changeable(&self, path: &GuestPath, op: FileOp) -> Result<Location<'_>> {
        let location = self.resolve_for_change(path, op, false)?;
        if op == FileOp::Write && self.permit.mounts().iter().any(|mount| within(&mount.host, &location.host)) {
            return Err(self.forbid(
                format_args!("write {path}"),
                "a mount, or a folder that holds one, cannot be moved, replaced or removed",
            ));
        }
        Ok(location)
    }

    fn hold_name(&self, path: &GuestPath, op: FileOp) -> Result<(Hold, Location<'_>)> {
        let (hold, [location]) = self.hold(Purpose::Change, [path], || Ok([self.changeable(path, op)?]))?;
        Ok((hold, location))
    }

    pub(crate) fn make_dir(&self, path: &GuestPath) -> Result {
        // Making every folder on a path starts with those that exist, and that needs no right to write.
        if let Ok(Place::Virtual | Place::Real(Location { found: Some(_), .. })) =
            self.resolve(path, FileOp::Stat, false)
        {
            return Err(Errno::EXIST.into());
        }
        let (_hold, location) = self.hold_name(path, FileOp::MakeDir)?;
        let parent = location.parent()?;
        self.with_new_entry(&location.host, || Ok(parent.create_dir(location.name())?))?;
        self.record_written(&location.host);
        Ok(())
    }

    pub(crate) fn remove(&self, path: &GuestPath, folder: bool) -> Result {
        let (_hold, location) = self.hold_name(path, FileOp::Write)?;
        let parent = location.parent()?;
        let usage = self.usage_of(&location.host);
        let _lock = self.lock_folders(&[parent])?;
        let found = location.look_again()?.ok_or(Errno::NOENT)?;
        if folder {
            parent.remove_dir(location.name())?;
        } else {
            self.check_unchanged(path, &location.host, Some(&found))?;
            parent.remove_file(location.name())?;
        }
        release(usage, size_of_entry(Some(&found)));
        self.versions.lock().changed(&location.host, Some(&found), None);
        self.changing.removed(&location.host);
        self.record_written(&location.host);
        Ok(())
    }

    pub(crate) fn set_times(&self, path: &GuestPath, follow: bool, times: &Timestamps) -> Result {
        let find = || Ok([self.resolve_for_change(path, FileOp::Write, follow)?]);
        let (_hold, [location]) = self.hold(Purpose::Change, [path], find)?;
        self.refuse_special(path, location.found.as_ref().filter(|found| !found.is_symlink()), true)?;
        rustix::fs::utimensat(location.parent()?, location.name(), times, AtFlags::SYMLINK_NOFOLLOW)?;
        self.versions.lock().changed(&location.host, location.found.as_ref(), location.look_again()?.as_ref());
        self.record_written(&location.host);
        Ok(())
    }

    pub(crate) fn symlink(&self, target: &Path, path: &GuestPath) -> Result {
        let (_hold, location) = self.hold_name(path, FileOp::Write)?;
        // To a guest an absolute target is a guest path, and on the host it would mean another file.
        let target = match self.permit.mounts().locate(&GuestPath::new(target)) {
            Some((_, host)) if target.is_absolute() => relative(&location.host, &host),
            _ => target.into(),
        };
        self.check_link(&location, &target, path)?;
        let parent = location.parent()?;
        self.with_new_entry(&location.host, || Ok(parent.symlink_contents(&target, location.name())?))?;
        self.record_written(&location.host);
        Ok(())
    }

    /// A link outlives the call, and the operator or a wider session may follow it. So it may lead only straight to a
    /// file that its maker could write. That file can later be swapped for a folder, so neither end may stand where a
    /// folder's name protects what is in it.
    pub(super) fn check_link(&self, link: &Location<'_>, target: &Path, asked: &GuestPath) -> Result {
        let forbid = |reason| Err(self.forbid(format_args!("link {asked} to {}", target.display()), reason));
        let leads_to = join(link.host.parent().unwrap_or(&link.host), target);
        if !is_plain(target) || !within(&leads_to, &link.mount.host) {
            return forbid("a link must lead to a file in its own mount");
        }
        self.judge_host(FileOp::Write, link.mount, &leads_to, asked)?;
        let is_file = |folder: &Dir| {
            leads_to.file_name().is_some_and(|name| folder.symlink_metadata(name).is_ok_and(|found| found.is_file()))
        };
        if !matches!(walk(leads_to.parent().unwrap_or(&leads_to))?, Walked::Folder(folder) if is_file(&folder)) {
            return forbid("a link must lead straight to a file that exists, not to a folder or through another link");
        }
        if [&link.host, &leads_to].iter().any(|host| self.permit.is_on_a_protected_way(host)) {
            return forbid("a link cannot stand on the way to a protected path");
        }
        Ok(())
    }

    pub(crate) fn hard_link(&self, from: &GuestPath, to: &GuestPath) -> Result {
        Err(self.forbid(
            format_args!("hard-link {to} to {from}"),
            "a file with two names would have two verdicts; copy it instead",
        ))
    }
}

/// Whether a link's target can be told from its text: after a name, which may itself be a link, `..` cannot.
pub(super) fn is_plain(target: &Path) -> bool {
    let mut from_first_name = target.components().skip_while(|part| !matches!(part, Component::Normal(_)));
    from_first_name.all(|part| matches!(part, Component::Normal(_)))
}

/// `target` as seen from the folder that holds `link`.
fn relative(link: &Path, target: &Path) -> PathBuf {
    let folder = link.parent().unwrap_or(link);
    let shared = folder.iter().zip(target).take_while(|(a, b)| a == b).count();
    let up = folder.iter().skip(shared).map(|_| Component::ParentDir.as_os_str());
    let path: PathBuf = up.chain(target.iter().skip(shared)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}
