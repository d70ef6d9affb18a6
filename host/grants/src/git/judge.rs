//! Which files are guarded under a permit, and the verdict on a change to one.

use std::path::{Path, PathBuf};

use creel_core::path::{GuestPath, fold};

use super::bare::{check_head, guarded_in_a_bare_repository, is_a_repositorys_reference, is_in_a_bare_repository};
use super::guarded::Guarded;
use super::layout::{self, Entry, classify};
use super::verdict::{Verdict, shown};
use super::warnings::{files_named, unprotected_code};
use super::{index, pointers, references, replay, settings};
use crate::layer::Source;
use crate::permit::Holder;
use crate::protected::{Block, Cover};
use crate::{FileOp, Mount, Permit, Refusal};

impl Permit {
    /// Whether each change to the file at `host` must pass [`Self::check_content`], and as what.
    pub fn guarded(&self, host: &Path) -> Option<Guarded> {
        self.guard_of(host).map(|(kind, ..)| kind)
    }

    /// Whether `host` is where git writes a guarded file's next content, such as `config.lock`.
    pub fn is_git_lock(&self, host: &Path) -> bool {
        match self.locked_by(host).map(|(_, kind)| kind) {
            // A `HEAD` is guarded in any folder. In a bare repository, it is what gets the config protected.
            Some(Guarded::Head) => self.guarded(&host.with_file_name("config")).is_some(),
            // A fetch may hold thousands of these, and each write to one is judged, whoever made it. Not so `HEAD.lock`:
            // git outside writes `ref: NAME` over its start, and what a program had put after that would lengthen the name.
            Some(Guarded::Reference) => fold(host).ends_with("/head.lock"),
            Some(Guarded::GitFile) | None => false,
            Some(_) => true,
        }
    }

    /// The guarded file that git would rename `host` to.
    pub fn locked_by(&self, host: &Path) -> Option<(PathBuf, Guarded)> {
        let name = fold(Path::new(host.file_name().unwrap_or_default()));
        let locked = host.with_file_name(layout::locked_by(&name)?);
        self.guarded(&locked).map(|kind| (locked, kind))
    }

    /// As [`Self::check_content`], for as much of the file's next content as its lock holds so far.
    pub fn check_unfinished(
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
        self.as_refusal(settings::check_unfinished(self, host, old, new), host, asked)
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
        // A branch may be named like any other guarded file.
        if kind != Guarded::Head || is_a_repositorys_reference(host, &fold(host), self.disk) {
            self.as_refusal(references::check(new, kind.judged_bytes()), host, asked)?;
        }
        let verdict = match kind {
            Guarded::Config => settings::check(self, host, old, new),
            Guarded::Head => check_head(folder, old, new, self.disk),
            _ if new.is_empty() => Ok(()),
            Guarded::Todo => replay::check_todo(old, new),
            Guarded::Strategy => replay::check_strategy(new),
            Guarded::ReplayArguments => replay::check_arguments(new),
            Guarded::SequencerOptions => replay::check_sequencer_options(new),
            Guarded::GitFile => pointers::check_git_file(self, folder, new),
            Guarded::CommonDir => pointers::check_common_dir(self, folder, new),
            Guarded::WorkTreeLink => pointers::check_work_tree_link(self, folder, new),
            Guarded::Alternates => pointers::check_alternates(self, folder, new),
            Guarded::Index => index::check(self, new),
            Guarded::Reference => Ok(()),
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
            Guarded::RemoteFile => Err("it would define a remote outside the config; use `git remote add`".into()),
        };
        self.as_refusal(verdict, host, asked)
    }

    /// The verdict on having git read `config`, which holds `content`, in another place or for another work tree.
    pub fn check_config_in_another_place(
        &self,
        config: &Path,
        content: &[u8],
        asked: &GuestPath,
    ) -> Result<(), Refusal> {
        let may_write = |host: &Path| {
            self.mounts.holding(host).is_some_and(|mount| self.check_file(FileOp::Write, mount, host, asked).is_ok())
        };
        // The work tree of a submodule or a bare repository could be anywhere, so all that it names counts as protected.
        let work_tree = config.parent().filter(|folder| folder.ends_with(".git")).and_then(Path::parent);
        let is_protected = |(setting, value): &(String, String)| {
            let Some(work_tree) = work_tree else { return true };
            let named = files_named(work_tree, config, setting, value).into_iter();
            let relative = named.filter(|file| file.starts_with(work_tree)).map(|file| (self.disk.trail)(&file).real);
            // The setting may name a folder of hooks.
            relative.flat_map(|file| [file.join("pre-commit"), file]).any(|file| !may_write(&file))
        };
        let Some((setting, _)) = unprotected_code(content).into_iter().find(is_protected) else { return Ok(()) };
        let setting = shown(setting.as_bytes());
        let reason = format!(
            "the repository's {setting} is a relative path, and would then name a file that a program can write"
        );
        Err(Refusal::new(format_args!("write {asked}"), Source::Host, reason, Some("make that path absolute".into())))
    }

    fn as_refusal(&self, verdict: Verdict, host: &Path, asked: &GuestPath) -> Result<(), Refusal> {
        verdict.map_err(|reason| {
            let tried = format_args!("write {asked}");
            match self.guard_of(host) {
                Some((_, source, block)) => Refusal::new(tried, source, reason, block.fix.clone()),
                None => Refusal::new(tried, Source::Host, reason, None),
            }
        })
    }

    /// Whether this is the link that `git init` makes and removes, to learn whether the disk has links.
    ///
    /// It is the one link that a program may make in a `.git`. Git reads nothing by either name.
    pub fn is_gits_link_test(&self, host: &Path, target: &Path) -> bool {
        let is_named_so = host.file_name().is_some_and(|name| layout::is_link_test(&fold(name)));
        self.is_for_programs()
            && is_named_so
            && target == Path::new("testing")
            && host.parent().is_some_and(|folder| self.protects_git_folder(folder))
    }

    /// The verdict on either end of a link. Nobody may link into or out of a repository, where a name decides what runs.
    pub fn check_link_end(&self, mount: &Mount, host: &Path, asked: &GuestPath) -> Result<(), Refusal> {
        self.check_file_as(Holder::Component, FileOp::Write, mount, host, asked)?;
        let folded = fold(host);
        let watching = self.blocks().find(|(_, block)| block.watched_for_code(&folded).is_some());
        match watching.filter(|_| !mount.kind.is_scratch() && self.protects_bare_repositories()) {
            Some((source, block)) if is_in_a_bare_repository(host, &mount.host, self.disk) => {
                let reason = "no link may lead into or out of a bare git repository";
                Err(Refusal::new(format_args!("write {asked}"), source, reason, block.fix.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Whether a bare repository at `host` would be protected.
    pub fn protects_bare_repositories_at(&self, host: &Path) -> bool {
        let folded = fold(host);
        self.protects_bare_repositories()
            && self.mounts.holding(host).is_some_and(|mount| !mount.kind.is_scratch())
            && self.blocks().any(|(_, block)| block.watched_for_code(&folded).is_some())
    }

    /// Whether the file at `host` may not start with `gitdir: `. A `.git` may, and is judged by [`Self::check_content`].
    pub fn refuses_git_pointer(&self, host: &Path) -> bool {
        self.protects_bare_repositories_at(host) && self.guarded(host) != Some(Guarded::GitFile)
    }

    fn guard_of(&self, host: &Path) -> Option<(Guarded, &Source, &Block)> {
        let folded = fold(host);
        let outside_a_git_folder = self.guarded_outside_a_git_folder(host, &folded);
        // This settles nearly every file.
        if outside_a_git_folder.is_none() && !folded.contains("/.git") {
            return None;
        }
        self.blocks().find_map(|(source, block)| {
            let below_mount = block.watched_for_code(&folded)?;
            let kind = match classify(below_mount) {
                Some(Entry::Guarded(kind)) => kind,
                None => outside_a_git_folder?,
                _ => return None,
            };
            Some((kind, source, block))
        })
    }

    fn guarded_outside_a_git_folder(&self, host: &Path, folded: &str) -> Option<Guarded> {
        let kind = match folded {
            _ if folded.contains("/.git/") => return None,
            _ if folded.ends_with("/head") => Guarded::Head,
            _ if self.protects_bare_repositories() => guarded_in_a_bare_repository(host, folded, self.disk)?,
            _ => return None,
        };
        self.mounts.holding(host).is_some_and(|mount| !mount.kind.is_scratch()).then_some(kind)
    }

    fn protects_bare_repositories(&self) -> bool {
        self.blocks().any(|(_, block)| matches!(block.cover, Cover::BareRepository(..)))
    }

    /// Whether these rules hold for all that steers a git whose own folder is `host`.
    pub(super) fn protects_git_folder(&self, host: &Path) -> bool {
        let folded = fold(host);
        let protects = |block: &Block| {
            let watches = |name| block.watched_for_code(&format!("{folded}/{name}")).is_some();
            block.watched_for_code(&folded).is_some_and(layout::is_git_folder)
                && ["config", "config.worktree", "commondir", "hooks"].into_iter().all(watches)
        };
        self.blocks().any(|(_, block)| protects(block))
    }

    fn blocks(&self) -> impl Iterator<Item = (&Source, &Block)> {
        self.layers.iter().flat_map(|layer| layer.blocks.iter().map(move |block| (&layer.source, block)))
    }
}
