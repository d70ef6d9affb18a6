//! Symbolic links.
//!
//! A link outlives the call, and the operator or a wider session may follow it. So it may lead only to what its maker
//! could write. What is there can later be swapped for a folder, so neither end may stand where a folder's name protects
//! what is in it.
//!
//! A link in `HOME` may lead anywhere: only the compartment's programs follow it, and its target is judged then.

use std::path::{Component, Path, PathBuf};

use creel_core::path::{GuestPath, join, within};
use creel_grants::{FileOp, Mount, MountKind, Trail};
use rustix::io::Errno;

use super::error::Result;
use super::files::Files;
use super::guarded_content::JudgedContent;
use super::installed::is_installed_file;
use super::resolve::{Location, is_plain_target};
use crate::layers::trail_for;

impl Files {
    pub fn symlink(&self, target: &Path, path: &GuestPath) -> Result {
        let (_hold, location) = self.hold_name(path, FileOp::Write)?;
        // To a guest an absolute target is a guest path, and on the host it would mean another file.
        let target = match self.permit.mounts().locate(&GuestPath::new(target)) {
            _ if location.mount.kind == MountKind::ProgramHome => target.into(),
            Some((_, host)) if target.is_absolute() && self.is_installed_file(&host) => host,
            Some((_, host)) if target.is_absolute() => relative(&location.host, &host),
            _ => target.into(),
        };
        self.check_link(&location, &target, path)?;
        if location.found.is_some() {
            return Err(Errno::EXIST.into());
        }
        let make = || self.create_entry(&location, |folder, name| folder.symlink_contents(&target, name));
        self.with_new_entry(&location.host, make)?;
        self.record_written(&location.host);
        Ok(())
    }

    pub(super) fn check_link(&self, link: &Location<'_>, target: &Path, asked: &GuestPath) -> Result {
        self.check_link_at(link.mount, &link.host, target, asked)
    }

    /// Judges a link that would stand at `link` in `mount`.
    pub(super) fn check_link_at(&self, mount: &Mount, link: &Path, target: &Path, asked: &GuestPath) -> Result {
        let forbid = |reason| Err(self.forbid(format_args!("link {asked} to {}", target.display()), reason));
        let judge_end = |host: &Path| {
            self.permit.check_link_end(mount, host, asked).map_err(|mut refusal| {
                if host != link {
                    refusal.reason.insert_str(0, "the link's target may not be written: ");
                }
                self.refused(refusal, false)
            })
        };
        if self.permit.is_gits_link_test(link, target) {
            return Ok(());
        }
        judge_end(link)?;
        // A link in `HOME` is judged when it is followed.
        if mount.kind == MountKind::ProgramHome {
            return Ok(());
        }
        // What the claim's holder writes would go where the link leads, and no claim covers that.
        self.check_nothing_claimed_in(link, format_args!("link {asked}"))?;
        if self.permit.is_for_programs() && self.permit.leads_to_a_listed_path(link) {
            return forbid("a link cannot take the place of a path that a grant names");
        }
        if let Some(kind) = self.permit.guarded(link) {
            // Git reads a link that is named HEAD as a reference.
            let reference = JudgedContent::from_bytes([b"ref: ", target.as_os_str().as_encoded_bytes()].concat());
            self.check_content(kind, link, asked, &JudgedContent::default(), &reference)?;
        }
        let leads_to = join(link.parent().unwrap_or(link), target);
        self.permit.check_drafted_link(link, &leads_to, asked).map_err(|refusal| self.refused(refusal, false))?;
        let mut ends = vec![link.to_owned()];
        if !(is_plain_target(target) && self.is_installed_file(&leads_to)) {
            if !is_plain_target(target) {
                return forbid("a link's target may have `..` only at its start");
            }
            if !within(&leads_to, &mount.host) {
                return forbid("a link must lead to a file in its own mount");
            }
            judge_end(&leads_to)?;
            // Builds link to folders, to other links, and to what they have yet to make.
            if self.permit.is_for_programs() {
                let Trail { real, links, .. } = trail_for(&self.permit, &leads_to);
                // A grant may hold creel's home. A link in a scratch folder there could be aimed elsewhere afterwards.
                let is_in_another_scratch = |host: &PathBuf| {
                    self.permit.mounts().holding(host).is_some_and(|inner| inner.kind.is_scratch() && inner != mount)
                };
                if links.iter().any(is_in_another_scratch) {
                    return forbid("a link must lead to something inside its own mount");
                }
                if !self.is_installed_file(&real) {
                    let holds_a_mount = self.permit.mounts().iter().any(|any| within(&any.host, &real));
                    let is_scratch = self.permit.mounts().holding(&real).is_some_and(|inner| inner.kind.is_scratch());
                    if within(&real, &mount.host) && holds_a_mount {
                        return forbid(
                            "a link cannot lead to the top of a mount, or to a folder that holds one; link to what is in it",
                        );
                    }
                    if !within(&real, &mount.host) || is_scratch != mount.kind.is_scratch() {
                        return forbid("a link must lead to something inside its own mount");
                    }
                    judge_end(&real)?;
                    self.check_can_link_to(mount, &real, asked)?;
                    ends.push(real);
                }
            } else if !self.stat_unjudged(&leads_to).is_some_and(|found| found.is_file()) {
                return forbid(
                    "a link must lead straight to a file that exists, not to a folder or through another link",
                );
            }
            ends.push(leads_to);
        }
        if ends.iter().any(|host| self.permit.is_on_a_protected_way(host)) {
            return forbid(
                "neither a link nor its target can stand on the way to a protected path; use the real path, or an owner \
                writes a pattern such as app/.env as **/.env",
            );
        }
        Ok(())
    }

    /// Whether a native program finds a file at `host` that the operator installed, as a venv links to Python.
    fn is_installed_file(&self, host: &Path) -> bool {
        self.permit.is_for_programs() && is_installed_file(&self.permit, host)
    }

    pub(crate) fn hard_link(&self, from: &GuestPath, to: &GuestPath) -> Result {
        Err(self.forbid(
            format_args!("hard-link {to} to {from}"),
            "a file with two names would have two verdicts; copy it instead",
        ))
    }
}

/// `target` as seen from the folder that holds `link`.
fn relative(link: &Path, target: &Path) -> PathBuf {
    let folder = link.parent().unwrap_or(link);
    let shared = folder.iter().zip(target).take_while(|(a, b)| a == b).count();
    let up = folder.iter().skip(shared).map(|_| Component::ParentDir.as_os_str());
    let path: PathBuf = up.chain(target.iter().skip(shared)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}
