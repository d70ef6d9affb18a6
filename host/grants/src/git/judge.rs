//! The verdict on a change to a guarded file.

use std::path::Path;

use creel_core::path::{GuestPath, fold};

use super::bare::{check_head, is_a_repositorys_reference};
use super::guarded::Guarded;
use super::verdict::Verdict;
use super::{index, lfs, lockable, pointers, references, replay, settings, sparse};
use crate::layer::Source;
use crate::{Disk, Permit, Refusal};

impl Permit {
    /// As [`Self::check_content`], for as much of the file's next content as its lock holds so far.
    pub fn check_partial_lock(
        &self,
        kind: Guarded,
        host: &Path,
        asked: &GuestPath,
        old: &[u8],
        new: &[u8],
    ) -> Result<(), Refusal> {
        if kind != Guarded::Config {
            return self.check_content(kind, host, asked, old, new);
        }
        self.as_refusal(settings::check_partial_lock(self, host, old, new), host, asked)
    }

    /// Whether the guarded file at `host` may go from `old` to `new`. A file that is missing counts as empty.
    pub fn check_content(
        &self,
        kind: Guarded,
        host: &Path,
        asked: &GuestPath,
        old: &[u8],
        new: &[u8],
    ) -> Result<(), Refusal> {
        let folder = host.parent().unwrap_or(host);
        if matches!(kind, Guarded::Attributes | Guarded::LfsConfig) {
            self.as_refusal(lfs::check_is_no_link(new), host, asked)?;
        }
        // A branch may be named like any other guarded file.
        if kind != Guarded::Head || is_a_repositorys_reference(host, &fold(host), self.disk) {
            self.as_refusal(references::check(new, kind.judged_bytes()), host, asked)?;
        }
        self.as_refusal(references::check_replaces_nothing(kind, host, old, new, self.disk), host, asked)?;
        if matches!(kind, Guarded::Index | Guarded::Reference | Guarded::PackedReferences) && !new.is_empty() {
            self.as_refusal(lockable::check_may_choose_paths(self, host), host, asked)?;
        }
        let verdict = match kind {
            Guarded::Config => settings::check(self, host, old, new),
            Guarded::Head => check_head(folder, old, new, self.disk),
            Guarded::Attributes => lockable::check_attributes(old, new),
            _ if new.is_empty() => Ok(()),
            Guarded::LfsConfig if old == new => Ok(()),
            Guarded::LfsConfig => lfs::check_config(new),
            Guarded::Todo => replay::check_todo(old, new),
            Guarded::Strategy => replay::check_strategy(new),
            Guarded::ReplayArguments => replay::check_arguments(new),
            Guarded::SequencerOptions => replay::check_sequencer_options(new),
            Guarded::GitFile => pointers::check_git_file(self, folder, new),
            Guarded::CommonDir => pointers::check_common_dir(self, folder, new),
            Guarded::WorkTreeLink => pointers::check_work_tree_link(self, folder, new),
            Guarded::Alternates => pointers::check_alternates(self, folder, new),
            Guarded::Index => index::check(self, new).and_then(|()| sparse::check_is_off(folder, self.disk)),
            Guarded::Reference => Ok(()),
            // These are too large to hold, so the caller has `objects` read them.
            Guarded::LooseObject | Guarded::Pack | Guarded::PackIndex => Ok(()),
            // The caller refuses any that is new or changed, for which it takes more than the start.
            Guarded::Cache => Ok(()),
            Guarded::PackList => Err("a multi-pack-index cannot be judged; `git repack` does without one".into()),
            // The operator's own may move with its repository.
            Guarded::Autostash | Guarded::ReferenceTable | Guarded::ConflictList if old == new => Ok(()),
            Guarded::PackedReferences => references::check_packed(new),
            Guarded::Autostash => references::refuse_autostash(),
            Guarded::ReferenceTable => {
                Err("a reftable cannot be judged; an owner can run `git refs migrate --ref-format=files`".into())
            }
            Guarded::ConflictList => {
                Err("your next commit would copy the files that it names; use `git -c rerere.enabled=false`".into())
            }
            Guarded::Grafts => Err("grafts would make your git show another history; rewrite the commits".into()),
            Guarded::SampleHook => check_sample_has_no_hook(host, self.disk),
            Guarded::RemoteFile => Err("it would define a remote outside the config; use `git remote add`".into()),
        };
        self.as_refusal(verdict, host, asked)
    }

    /// Whether any new index may be written at `host`. Git moves the branch before it puts the index in place, so a commit must be
    /// refused as it takes the lock.
    pub fn check_may_lock_index(&self, host: &Path, asked: &GuestPath) -> Result<(), Refusal> {
        self.as_refusal(sparse::check_is_off(host.parent().unwrap_or(host), self.disk), host, asked)
    }

    fn as_refusal(&self, verdict: Verdict, host: &Path, asked: &GuestPath) -> Result<(), Refusal> {
        verdict.map_err(|reason| {
            let tried = format_args!("write {asked}");
            match self.guard_of(host) {
                Some((_, source, block)) => {
                    let fix = block.fix.as_ref().map(|fix| format!("{fix}, which lifts every rule on that file"));
                    Refusal::new(tried, source, reason, fix)
                }
                None => Refusal::new(tried, Source::Host, reason, None),
            }
        })
    }
}

/// A hook such as `pre-commit` may run every `pre-commit.*` beside it.
fn check_sample_has_no_hook(sample: &Path, disk: Disk) -> Verdict {
    let name = sample.file_name().unwrap_or_default().to_string_lossy();
    let hook = sample.with_file_name(name.split('.').next().unwrap_or_default());
    match (disk.start_of)(&hook, 1) {
        Some(start) if start.is_empty() => Ok(()),
        _ => Err("the hook beside it may run it".into()),
    }
}
