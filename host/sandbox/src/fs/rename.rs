//! Moving a file, a link or a folder.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Metadata;
use creel_core::path::{GuestPath, join, within};
use creel_grants::FileOp;
use creel_grants::git::{Guarded, have_same_role, is_in_git_folder, is_replace_ref};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::error::{Error, Result};
use super::file::is_same_file;
use super::files::Files;
use super::guard::one_change_at_a_time;
use super::guarded_content::JudgedContent;
use super::hold::Purpose;
use super::replace::{inherit, inherit_mode, rename_over};
use super::resolve::{Location, is_plain_target};
use super::usage::{release, size_of_contents, size_of_entry};
use crate::disk::{DISK, open_in};
use crate::layers::Extent;
use crate::limits::MAX_PATH_BYTES;

const HOLDS_A_LOCK: &str = "git holds a lock in it, such as .git/index.lock; move it when git has finished";

impl Files {
    pub fn rename(&self, from: &GuestPath, to: &GuestPath) -> Result {
        self.publish_at(from, true)?;
        let find = || Ok([self.changeable(from, FileOp::Write)?, self.changeable(to, FileOp::Write)?]);
        let (mut _hold, [mut old, mut new]) = self.hold(Purpose::Rename, [from, to], find)?;
        if old.is_folder() && self.permit.shared_home().is_some() {
            drop(_hold);
            (_hold, [old, new]) = self.hold(Purpose::MoveFolder, [from, to], find)?;
        }
        let kind = old.found.as_ref().ok_or(Errno::NOENT)?.file_type();
        let folders = [old.parent()?, new.parent()?];
        self.check_same_storage(&old, &new)?;
        self.refuse_special(to, new.found.as_ref().filter(|found| !found.is_symlink()), true)?;
        if self.is_git_lock(&new.host) && !self.may_replace_lock(&old.host, &new.host) {
            return Err(self.refuse_lock_name(to));
        }
        let mut contents_bytes = 0;
        let mut holds_a_repository = false;
        if kind.is_symlink() {
            // A moved link is a new link.
            self.check_link(&new, &old.parent()?.read_link_contents(old.name())?, to)?;
        } else if kind.is_dir() {
            holds_a_repository = self.check_contents(&old, &new, from)?;
            // Counted before the folders are locked, so that writes beside this one do not wait for the count.
            if self.changes_usage(&old, &new) {
                contents_bytes = size_of_contents(&old.host, &self.control)?;
            }
        } else {
            self.refuse_special(from, old.found.as_ref(), true)?;
            self.check_moves_no_pointer(&old.host, &new.host, to)?;
        }
        let _locks = self.lock_folders(&old.host, &folders)?;
        if kind.is_dir() {
            // A subagent may have been given a claim while the folder was being inspected.
            self.check_tree_claims(&old, &new, from)?;
        }
        self.check_removal(&old.host, from)?;
        self.move_entry(&old, &new, to, contents_bytes)
            .inspect_err(|error| self.explain_if_not_empty(error, &new, to))?;
        self.record_written(&old.host);
        self.record_written(&new.host);
        // A git outside may have taken a lock since the folder was inspected. It will rename whatever has that name, so
        // the name must not be left free.
        if holds_a_repository && self.has_moved_a_git_lock(&old.host, &new.host).unwrap_or(true) {
            let [moved, back] = [self.changeable(to, FileOp::Write)?, self.changeable(from, FileOp::Write)?];
            self.move_entry(&moved, &back, from, contents_bytes)?;
            return Err(self.forbid(format_args!("move {from}"), HOLDS_A_LOCK));
        }
        Ok(())
    }

    /// Whether the move goes into or out of `/tmp` or `/data`.
    fn changes_usage(&self, old: &Location<'_>, new: &Location<'_>) -> bool {
        self.usage_of(&old.host).map(Arc::as_ptr) != self.usage_of(&new.host).map(Arc::as_ptr)
    }

    /// Makes a rename that has been judged, with both folders locked.
    fn move_entry(&self, old: &Location<'_>, new: &Location<'_>, to: &GuestPath, contents_bytes: u64) -> Result {
        let moving = self.look_again(old)?.ok_or(Errno::NOENT)?;
        let replaced = self.look_again(new)?;
        if replaced.as_ref().is_some_and(|replaced| is_same_file(replaced, &moving)) {
            // Both names mean one file, so at most its spelling changes.
            return self.rename_entry(old, new);
        }
        self.check_unchanged(to, &new.host, replaced.as_ref())?;
        // Programs save a file by renaming a new one over it, and WASI gives them no way to keep its mode.
        let is_save =
            replaced.as_ref().is_some_and(Metadata::is_file) && self.versions.lock().has_made(&old.host, &moving);
        if is_save {
            self.alter_entry(old, Some(Extent::Attributes), |folder, name| {
                let open = |folder, name| open_in(folder, name, OFlags::RDONLY, Mode::empty());
                if let (Ok(saved), Ok(earlier)) = (open(folder, name), open(new.parent()?, new.name())) {
                    // As with any rename, the file changes hands if its owner cannot be kept.
                    let _ = inherit(&saved, &earlier).or_else(|_| inherit_mode(&saved, &earlier));
                }
                Ok(())
            })?;
        }

        let source = self.usage_of(&old.host);
        let target = self.usage_of(&new.host);
        let carried =
            if self.changes_usage(old, new) { size_of_entry(Some(&moving)).saturating_add(contents_bytes) } else { 0 };
        let freed = size_of_entry(replaced.as_ref());
        self.reserve(target, carried, freed)?;
        self.take_new_name(old, new, &moving, to).inspect_err(|_| release(target, carried))?;
        release(source, carried);
        release(target, freed);

        self.changing.removed(&new.host, &self.permit);
        self.changing.moved(&old.host, &new.host, target);
        let mut versions = self.versions.lock();
        if moving.is_dir() {
            versions.moved_folder(&old.host);
            versions.moved_folder(&new.host);
        } else {
            versions.changed(&old.host, Some(&moving), None);
            versions.changed(&new.host, replaced.as_ref(), self.look_again(new)?.as_ref());
        }
        Ok(())
    }

    fn take_new_name(&self, old: &Location<'_>, new: &Location<'_>, moving: &Metadata, to: &GuestPath) -> Result {
        let kind = self.permit.guarded(&new.host);
        let needs_copy = match (self.permit.guarded(&old.host), kind) {
            (None, None) => self.is_index_lock(&old.host) && !self.is_index_lock(&new.host),
            // It is judged alike under both names. A lock is still copied, so that it stops counting as one of ours.
            (Some(Guarded::Reference), Some(Guarded::Reference)) if !is_replace_ref(&new.host, DISK) => {
                self.is_git_lock(&old.host)
            }
            _ => true,
        };
        if moving.is_file() && needs_copy {
            self.check_link_can_go(&new.host, to)?;
            return self.move_as_copy(kind, old, new, to);
        }
        self.check_removal(&new.host, to)?;
        self.rename_entry(old, new)
    }

    /// Moves a file to or from a guarded name. The file itself could be written unjudged under its other name, while git
    /// has it open under the guarded one. `kind` is that of the new name.
    fn move_as_copy(&self, kind: Option<Guarded>, old: &Location<'_>, new: &Location<'_>, to: &GuestPath) -> Result {
        // A new `HEAD` can have made a lock of this name since the move was judged.
        if self.is_git_lock(&new.host) {
            return Err(self.refuse_lock_name(to));
        }
        let _git_locks = (self.lock_git_config(&old.host, to)?, self.lock_git_config(&new.host, to)?);
        let source = open_in(old.parent()?, old.name(), OFlags::RDONLY, Mode::empty())?;
        let mut copy = self.unnamed_file_for(new)?;
        let most = kind.filter(|kind| !kind.may_be_longer()).map_or(u64::MAX, |kind| kind.judged_bytes() as u64 + 1);
        let about = source.metadata()?;
        let length = about.len().min(most);
        // Git moves each object into place, and it has been paid for once.
        if !kind.is_some_and(Guarded::holds_or_describes_objects) {
            self.charge_written(length)?;
        }
        self.copy_first_bytes(&source, &mut copy, length)?;
        self.restore_copy(&old.host, &copy)?;
        copy.set_modified(about.modified()?)?;
        inherit_mode(&copy, &source)?;
        let mode = self.file_mode(&new.host, copy.metadata()?.permissions().mode());
        copy.set_permissions(Permissions::from_mode(mode))?;
        let _alone = one_change_at_a_time(kind);
        if let Some(kind) = kind {
            self.check_content(
                kind,
                &new.host,
                to,
                &self.content_at(&new.host, kind)?,
                &JudgedContent::of(&copy, kind)?,
            )?;
        }
        self.alter_entry(new, Some(Extent::Whole), |folder, name| Ok(rename_over(&copy, folder, name, None)?))?;
        self.remove_entry(old, false)
    }

    /// Judges a file that moves with its folder.
    fn check_guarded_move(&self, was: &Path, will_be: &Path, asked: &GuestPath) -> Result {
        let (earlier, later) = (self.permit.guarded(was), self.permit.guarded(will_be));
        if let Some(kind) = earlier {
            self.check_can_move_with_folder(kind, was, asked)?;
        }
        if let (Some(Guarded::Config), Some(git_folder)) = (earlier, was.parent()) {
            self.check_drivers_can_move(git_folder, asked)?;
        }
        // A file that changes its role is judged anew, because its content may never have been. Git outside appends freely to the
        // log of a branch named `config`, and a file outside a `.git` is guarded only once a `HEAD` lies beside it.
        let keeps_role = earlier.is_none_or(Guarded::is_judged_alike_anywhere) || have_same_role(was, will_be);
        if earlier == later && keeps_role {
            let Some(kind) = later else { return Ok(()) };
            if kind.holds_or_describes_objects() {
                return Ok(());
            }
            let content = self.content_at(was, kind)?;
            // A bare repository in a new place is a new one, and so is a `lockable` line.
            let is_new = matches!(kind, Guarded::Head | Guarded::Attributes);
            let old = if is_new { &JudgedContent::default() } else { &content };
            return self.check_content(kind, will_be, asked, old, &content);
        }
        self.check_removal(was, asked)?;
        if let Some(kind) = later {
            self.check_content_without_pairing(
                self.view(will_be),
                kind,
                will_be,
                asked,
                &JudgedContent::default(),
                &self.content_at(was, kind)?,
            )?;
        }
        // Under one of its two names, nobody judges a write to it. This error tells `mv` to copy the folder instead.
        Err(Errno::XDEV.into())
    }

    fn check_tree_claims(&self, old: &Location<'_>, new: &Location<'_>, asked: &GuestPath) -> Result {
        self.check_nothing_claimed_in(&old.host, format_args!("move {asked}"))?;
        self.check_nothing_claimed_in(&new.host, format_args!("move {asked}"))
    }

    /// A program's link may lead to a folder, so even one that moves with its target is judged at its new place.
    fn check_moved_link(
        &self,
        new: &Location<'_>,
        link: &Path,
        target: &Path,
        is_unchanged: bool,
        asked: &GuestPath,
    ) -> Result {
        let leads_to = join(link.parent().unwrap_or(link), target);
        if is_unchanged && !within(&leads_to, &new.host) {
            let verdict = self.permit.check_link_end(new.mount, link, asked);
            return verdict.map_err(|refusal| self.refused(refusal, false));
        }
        self.check_link_at(new.mount, link, target, asked)
    }

    /// Moving a folder writes everything in it twice: at its old path and at its new one.
    ///
    /// Returns whether git could be at work in it.
    fn check_contents(&self, old: &Location<'_>, new: &Location<'_>, asked: &GuestPath) -> Result<bool> {
        let forbid = |reason| Err(self.forbid(format_args!("move {asked}"), reason));
        self.check_tree_claims(old, new, asked)?;
        let mut holds_a_repository = is_in_git_folder(&old.host);
        let (mut pending, mut links) = (vec![PathBuf::new()], Vec::new());
        while let Some(inside) = pending.pop() {
            for entry in self.entries_of(&join(&old.host, &inside))? {
                if self.control.must_stop() {
                    return Err(Error::Stopped);
                }
                let (name, kind, _) = entry?;
                let path = inside.join(name);
                let was = old.host.join(&path);
                let will_be = new.host.join(&path);
                if will_be.as_os_str().len() >= MAX_PATH_BYTES {
                    return forbid("the folder is too large or too deep to inspect; move it in parts");
                }
                // The refusal names the folder, so that it does not give a hidden name away.
                for (mount, host) in [(old.mount, &was), (new.mount, &will_be)] {
                    self.permit.check_file(FileOp::Write, mount, host, asked).map_err(|mut refusal| {
                        refusal.reason.insert_str(0, "something in it may not move: ");
                        self.refused(refusal, false)
                    })?;
                }
                holds_a_repository |= is_in_git_folder(&was) || self.permit.guarded(&was).is_some();
                let is_lock = !kind.is_dir() && (self.is_git_lock(&was) || self.is_git_lock(&will_be));
                if is_lock || self.is_quarantine_in_use(&was) {
                    return forbid(HOLDS_A_LOCK);
                }
                if kind.is_symlink() {
                    let target = self.view(&was).link_target(&was)?.ok_or(Errno::BUSY)?;
                    let leads_to = |link: &Path| join(link.parent().unwrap_or(link), &target);
                    let keeps_its_meaning = leads_to(&was) == leads_to(&will_be)
                        || (within(&leads_to(&was), &old.host) && within(&leads_to(&will_be), &new.host));
                    let is_unchanged = is_plain_target(&target)
                        && keeps_its_meaning
                        && !self.permit.is_on_a_protected_way(&will_be)
                        && !self.permit.leads_to_a_listed_path(&will_be)
                        && self.permit.guarded(&will_be).is_none();
                    if self.permit.is_for_programs() {
                        self.check_moved_link(new, &will_be, &target, is_unchanged, asked)?;
                    } else if !is_unchanged {
                        return forbid("it holds a link that would lead somewhere new");
                    }
                    links.push(was);
                } else if kind.is_dir() {
                    pending.push(path);
                } else if !kind.is_file() && !self.permit.drafts_over(&was).is_empty() {
                    return forbid(
                        "it holds a FIFO, socket or device, which a draft cannot hold; move the other files by name",
                    );
                } else {
                    self.check_moves_no_pointer(&was, &will_be, asked)?;
                    self.check_guarded_move(&was, &will_be, asked)?;
                }
            }
        }
        self.check_links_can_move(old.mount, links, asked)?;
        Ok(holds_a_repository)
    }
}
