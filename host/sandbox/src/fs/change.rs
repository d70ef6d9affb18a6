//! Operations that change names: making, removing, renaming and linking.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, Metadata};
use creel_core::path::{GuestPath, join, within};
use creel_grants::{Claim, FileOp};
use parking_lot::{RwLock, RwLockReadGuard};
use rustix::fs::{AtFlags, Mode, OFlags, Timestamps};
use rustix::io::Errno;

use super::disk::{Walked, walk};
use super::file::is_same_file;
use super::lock::lock;
use super::quota::{release, size_of_contents, size_of_entry};
use super::replace::{inherit, inherit_mode, open_in};
use super::resolve::{Place, Spot};
use super::{Error, Files, Result};
use crate::call::check_claims;
use crate::limits::MAX_PATH_BYTES;

/// A folder is inspected entry by entry before it moves, in one host call that nothing else can interrupt.
const LONGEST_INSPECTION: Duration = Duration::from_secs(1);

/// A rename changes what paths mean, so it excludes every other change between its verdict and its effect.
static NAMES: RwLock<()> = RwLock::new(());

pub(super) fn steady() -> RwLockReadGuard<'static, ()> {
    NAMES.read()
}

impl Files {
    /// The name itself, never what a link of that name leads to.
    fn changeable(&self, path: &GuestPath, op: FileOp) -> Result<Spot<'_>> {
        let Place::Real(spot) = self.resolve(path, op, false)? else { return Err(self.outside(op, path)) };
        if op == FileOp::Write && self.permit.mounts().iter().any(|mount| within(&mount.host, &spot.host)) {
            return Err(self.forbid(
                format_args!("write {path}"),
                "a mount, or a folder that holds one, cannot be moved, replaced or removed",
            ));
        }
        Ok(spot)
    }

    pub(crate) fn make_dir(&self, path: &GuestPath) -> Result {
        let _steady = steady();
        // Making every folder on a path starts with those that exist, and that needs no right to write.
        if self
            .resolve(path, FileOp::Stat, false)
            .is_ok_and(|place| !matches!(place, Place::Real(Spot { found: None, .. })))
        {
            return Err(Errno::EXIST.into());
        }
        let spot = self.changeable(path, FileOp::MakeDir)?;
        let parent = spot.parent()?;
        self.with_new_entry(&spot, || Ok(parent.create_dir(spot.name())?))?;
        self.record(true, &spot);
        Ok(())
    }

    pub(crate) fn remove(&self, path: &GuestPath, folder: bool) -> Result {
        let _steady = steady();
        let spot = self.changeable(path, FileOp::Write)?;
        let (parent, usage) = (spot.parent()?, self.usage_of(&spot.host));
        let _lock = lock(&[parent]).map_err(|error| self.noted(error))?;
        let found = spot.look_again()?.ok_or(Errno::NOENT)?;
        if folder {
            parent.remove_dir(spot.name())?;
        } else {
            self.check_unchanged(path, &spot.host, Some(&found))?;
            parent.remove_file(spot.name())?;
        }
        release(usage, size_of_entry(Some(&found)));
        self.versions.lock().changed(&spot.host, Some(&found), None);
        self.changing.removed(&spot.host);
        self.record(true, &spot);
        Ok(())
    }

    pub(crate) fn set_times(&self, path: &GuestPath, follow: bool, times: &Timestamps) -> Result {
        let _steady = steady();
        let Place::Real(spot) = self.resolve(path, FileOp::Write, follow)? else {
            return Err(self.outside(FileOp::Write, path));
        };
        self.refuse_special(path, spot.found.as_ref().filter(|found| !found.is_symlink()), true)?;
        rustix::fs::utimensat(spot.parent()?, spot.name(), times, AtFlags::SYMLINK_NOFOLLOW)?;
        self.versions.lock().changed(&spot.host, spot.found.as_ref(), spot.look_again()?.as_ref());
        self.record(true, &spot);
        Ok(())
    }

    pub(crate) fn symlink(&self, target: &Path, path: &GuestPath) -> Result {
        let _steady = steady();
        let spot = self.changeable(path, FileOp::Write)?;
        // To a guest an absolute target is a guest path, and on the host it would mean another file.
        let target = match self.permit.mounts().locate(&GuestPath::new(target)) {
            Some((_, host)) if target.is_absolute() => relative(&spot.host, &host),
            _ => target.into(),
        };
        self.check_link(&spot, &target, path)?;
        let parent = spot.parent()?;
        self.with_new_entry(&spot, || Ok(parent.symlink_contents(&target, spot.name())?))?;
        self.record(true, &spot);
        Ok(())
    }

    /// A link outlives the call, and the operator or a wider session may follow it. So it may lead only straight to a
    /// file that its maker could write. That file can later be swapped for a folder, so neither end may stand where a
    /// folder's name protects what is in it.
    fn check_link(&self, link: &Spot<'_>, target: &Path, asked: &GuestPath) -> Result {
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

    pub(crate) fn rename(&self, from: &GuestPath, to: &GuestPath) -> Result {
        self.publish_at(from, true)?;
        let _alone = NAMES.write();
        let (old, new) = (self.changeable(from, FileOp::Write)?, self.changeable(to, FileOp::Write)?);
        let kind = old.found.as_ref().ok_or(Errno::NOENT)?.file_type();
        let folders = [old.parent()?, new.parent()?];
        self.refuse_special(to, new.found.as_ref().filter(|found| !found.is_symlink()), true)?;
        if kind.is_symlink() {
            // A moved link is a new link.
            self.check_link(&new, &old.parent()?.read_link_contents(old.name())?, to)?;
        } else if kind.is_dir() {
            self.check_contents(&old, &new, from)?;
        } else {
            self.refuse_special(from, old.found.as_ref(), true)?;
        }
        let _locks = lock(&folders).map_err(|error| self.noted(error))?;
        self.move_entry(&old, &new, to)?;
        self.record(true, &old);
        self.record(true, &new);
        Ok(())
    }

    /// Makes a rename that has been judged, with both folders locked.
    fn move_entry(&self, old: &Spot<'_>, new: &Spot<'_>, to: &GuestPath) -> Result {
        let (moving, replaced) = (old.look_again()?.ok_or(Errno::NOENT)?, new.look_again()?);
        if replaced.as_ref().is_some_and(|replaced| is_same_file(replaced, &moving)) {
            // Both names mean one file, so at most its spelling changes.
            return Ok(old.parent()?.rename(old.name(), new.parent()?, new.name())?);
        }
        self.check_unchanged(to, &new.host, replaced.as_ref())?;
        // Programs save a file by renaming a new one over it, and WASI gives them no way to keep its mode.
        let is_save =
            replaced.as_ref().is_some_and(Metadata::is_file) && self.versions.lock().has_made(&old.host, &moving);
        if is_save {
            let open =
                |spot: &Spot<'_>| Ok::<_, Error>(open_in(spot.parent()?, spot.name(), OFlags::RDONLY, Mode::empty())?);
            if let (Ok(saved), Ok(earlier)) = (open(old), open(new)) {
                // As with any rename, the file changes hands if its owner cannot be kept.
                let _ = inherit(&saved, &earlier).or_else(|_| inherit_mode(&saved, &earlier));
            }
        }

        let (source, target) = (self.usage_of(&old.host), self.usage_of(&new.host));
        let mut carried = 0;
        if source.map(Arc::as_ptr) != target.map(Arc::as_ptr) {
            carried = size_of_entry(Some(&moving)) + if moving.is_dir() { size_of_contents(&old.host) } else { 0 };
        }
        let freed = size_of_entry(replaced.as_ref());
        self.reserve(target, carried, freed)?;
        old.parent()?.rename(old.name(), new.parent()?, new.name()).inspect_err(|_| release(target, carried))?;
        release(source, carried);
        release(target, freed);

        self.changing.removed(&new.host);
        self.changing.moved(&old.host, &new.host, target);
        let mut versions = self.versions.lock();
        if moving.is_dir() {
            versions.moved_folder(&old.host);
            versions.moved_folder(&new.host);
        } else {
            versions.changed(&old.host, Some(&moving), None);
            versions.changed(&new.host, replaced.as_ref(), new.look_again()?.as_ref());
        }
        Ok(())
    }

    /// As [`Self::check`], and for a folder the verdict on all that is in it.
    pub fn check_tree(&self, path: &GuestPath, write: bool) -> Result {
        self.check(path, write)?;
        let Place::Real(spot) = self.resolve(path, FileOp::Stat, true)? else {
            return Err(self.outside(FileOp::Read, path));
        };
        if write {
            check_claims(&self.claims, format_args!("write {path}"), &|claim| {
                claim.overlaps(&Claim::Path(spot.host.clone()))
            })
            .map_err(|refusal| self.refused(refusal, false))?;
        }
        let is_folder = spot.found.as_ref().is_some_and(|found| found.is_dir());
        let (mut pending, began) = (Vec::from_iter(is_folder.then(|| spot.host.clone())), Instant::now());
        while let Some(host) = pending.pop() {
            let Walked::Folder(folder) = walk(&host)? else { return Err(Errno::BUSY.into()) };
            for entry in folder.entries()? {
                if began.elapsed() > LONGEST_INSPECTION {
                    return Err(self.forbid(format_args!("use all of {path}"), "the folder is too large to inspect"));
                }
                let (entry, op) = (entry?, if write { FileOp::Write } else { FileOp::Read });
                let inner = host.join(entry.file_name());
                self.judge_host(op, spot.mount, &inner, path)?;
                if entry.file_type()?.is_symlink() {
                    self.check(&path.join(inner.strip_prefix(&spot.host).unwrap_or(&inner)), write)?;
                }
                pending.extend(entry.file_type()?.is_dir().then_some(inner));
            }
        }
        Ok(())
    }

    /// Moving a folder writes everything in it twice: at its old path and at its new one.
    fn check_contents(&self, old: &Spot<'_>, new: &Spot<'_>, asked: &GuestPath) -> Result {
        let forbid = |reason| Err(self.forbid(format_args!("move {asked}"), reason));
        let claimed_inside =
            |claim: &Claim| [old, new].iter().any(|spot| claim.overlaps(&Claim::Path(spot.host.clone())));
        check_claims(&self.claims, format_args!("move {asked}"), &claimed_inside)
            .map_err(|refusal| self.refused(refusal, false))?;
        let (mut pending, began) = (vec![PathBuf::new()], Instant::now());
        while let Some(inside) = pending.pop() {
            let Walked::Folder(folder) = walk(&join(&old.host, &inside))? else { return Err(Errno::BUSY.into()) };
            for entry in folder.entries()? {
                let entry = entry?;
                let (path, kind) = (inside.join(entry.file_name()), entry.file_type()?);
                let (was, will_be) = (old.host.join(&path), new.host.join(&path));
                if began.elapsed() > LONGEST_INSPECTION || will_be.as_os_str().len() >= MAX_PATH_BYTES {
                    return forbid("the folder is too large or too deep to inspect; move it in parts");
                }
                // The refusal names the folder, so that it does not give a hidden name away.
                self.judge_host(FileOp::Write, old.mount, &was, asked)?;
                self.judge_host(FileOp::Write, new.mount, &will_be, asked)?;
                if kind.is_symlink() {
                    let target = folder.read_link_contents(entry.file_name())?;
                    let leads_to = |link: &Path| join(link.parent().unwrap_or(link), &target);
                    let keeps_its_meaning = leads_to(&was) == leads_to(&will_be)
                        || (within(&leads_to(&was), &old.host) && within(&leads_to(&will_be), &new.host));
                    if !is_plain(&target) || !keeps_its_meaning || self.permit.is_on_a_protected_way(&will_be) {
                        return forbid("it holds a link that would lead somewhere new");
                    }
                }
                pending.extend(kind.is_dir().then_some(path));
            }
        }
        Ok(())
    }
}

/// Whether a link's target can be told from its text: after a name, which may itself be a link, `..` cannot.
fn is_plain(target: &Path) -> bool {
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
