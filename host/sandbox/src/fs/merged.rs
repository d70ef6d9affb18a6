//! Judges a draft's changes as writes of the session that merges them.

use std::path::Path;

use creel_core::path::{GuestPath, within};
use creel_grants::git::Guarded;
use creel_grants::{FileOp, Mount, Refusal};

use super::error::Result;
use super::files::Files;
use super::git_lock::GitLock;
use super::guarded_content::JudgedContent;
use crate::layers::{Content, Kind, Version, View};

impl Files {
    /// Whether the name `host` may go from the kind of `before` to that of `after`.
    pub(crate) fn check_merged_path(&self, host: &Path, before: &Version, after: &Version) -> Result {
        let (mount, asked) = self.place_of(host)?;
        let op = if before.kind() == Kind::Missing && after.kind() == Kind::Folder {
            FileOp::MakeDir
        } else {
            FileOp::Write
        };
        self.judge_host(op, mount, host, &asked)?;
        self.check_held_by_no_other(op, host, &asked)?;
        if before.kind() == Kind::Folder
            && after.kind() != Kind::Folder
            && self.permit.mounts().iter().any(|mount| within(&mount.host, host))
        {
            return Err(self.forbid(
                format_args!("write {asked}"),
                "a mount, or a folder that holds one, cannot be moved, replaced or removed",
            ));
        }
        Ok(())
    }

    /// Whether `host` may go from `before` to `after`. Content that had to be judged is then held in `after`, so that
    /// what is written is what was judged. A lock that it returns must be kept until then. `source` is where `after` comes from.
    pub(crate) fn check_merged_content(
        &self,
        source: View<'_>,
        host: &Path,
        before: &Version,
        after: &mut Version,
    ) -> Result<Option<GitLock>> {
        self.check_merged_path(host, before, after)?;
        let (mount, asked) = self.place_of(host)?;
        self.check_link_can_go(host, &asked)?;
        self.check_adds_no_pointer(after, host, &asked)?;
        if let Content::Link(target) = &after.content {
            self.check_link_at(mount, host, target, &asked)?;
        }
        if before.kind() == Kind::Folder && after.kind() == Kind::Folder {
            let modes = [before.permissions(), after.permissions()];
            if self.without_new_visitors(host, modes, &asked)? != after.permissions() {
                let reason =
                    "it would let other users into a folder that has come to hold a hidden file; merge the other paths";
                return Err(self.forbid(format_args!("change the mode of {asked}"), reason));
            }
        }
        if self.permit.is_git_lock(host) {
            return Err(self.refuse_lock_name(&asked));
        }
        let guarded = self.permit.guarded(host);
        // A draft has such a file if a repository has moved in it.
        if guarded == Some(Guarded::Cache) && after.kind() == Kind::File {
            *after = Version::default();
        }
        if let Some(kind) = guarded {
            if after.kind() == Kind::File && after.size() <= kind.judged_bytes() as u64 {
                *after = after.holding(after.bytes()?);
            }
            let [old, new] = [before, after].map(|version| JudgedContent::of_version(version, kind));
            self.check_content_without_pairing(source, kind, host, &asked, &old?, &new?)?;
        }
        self.record_written(host);
        // Git holds the lock of an index for as long as a commit's editor is open, and would then write over the merged one.
        if !matches!(guarded, Some(Guarded::Config | Guarded::Index)) {
            return Ok(None);
        }
        // If the file goes, its folder may too, and must be empty for that.
        Ok(self.lock_as_git_does(host, &asked)?.filter(|_| after.kind() == Kind::File))
    }

    /// The refusal of a file that the session cannot see does not name it.
    fn place_of(&self, host: &Path) -> Result<(&Mount, GuestPath)> {
        let mounts = self.permit.mounts();
        match mounts.holding(host).filter(|_| self.permit.shows(host)) {
            Some(mount) => Ok((mount, GuestPath::new(mounts.guest_path(host)))),
            None => {
                let reason = "it changes a file that is hidden from this session, or outside its mounts";
                let fix = Some("merge only the paths that it may write".into());
                Err(self.refused(Refusal::new("merge the draft", "host", reason, fix), false))
            }
        }
    }
}
