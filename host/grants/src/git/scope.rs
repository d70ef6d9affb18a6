//! Where the rules for git hold under a permit: which files are guarded, and which folders are protected repositories.

use std::path::{Path, PathBuf};

use creel_core::path::{GuestPath, fold};

use super::bare::{guarded_in_a_bare_repository, is_in_a_bare_repository, lies_in_a_repositorys};
use super::guarded::Guarded;
use super::layout::{self, Entry, classify};
use super::named_code::NamedCode;
use crate::layer::Source;
use crate::permit::Holder;
use crate::protected::{Block, Cover};
use crate::{FileOp, Mount, MountKind, Permit, Refusal};

impl Permit {
    /// Whether each change to the file at `host` must pass [`Self::check_content`], and as what.
    pub fn guarded(&self, host: &Path) -> Option<Guarded> {
        self.guard_of(host).map(|(kind, ..)| kind)
    }

    /// Whether `host` is a folder whose content git moves into a repository's `objects`, as it does at the end of a push.
    pub fn is_git_quarantine(&self, host: &Path) -> bool {
        layout::is_quarantine(host) && self.lies_among_objects(host)
    }

    fn lies_among_objects(&self, host: &Path) -> bool {
        let folded = fold(host);
        self.guards_repositories_at(host)
            && (classify(&folded).is_some() || lies_in_a_repositorys("objects", host, &folded, self.disk))
    }

    /// Whether `host` is where git writes a guarded file's next content, such as `config.lock` or a temporary object.
    pub fn is_git_lock(&self, host: &Path) -> bool {
        if layout::is_temporary_object(host) {
            return self.lies_among_objects(host);
        }
        match self.locked_by(host).map(|(_, kind)| kind) {
            // A `HEAD` is guarded in any folder. In a bare repository, it is what gets the config protected.
            Some(Guarded::Head) => self.guarded(&host.with_file_name("config")).is_some(),
            // A fetch may hold thousands of these, and each write to one is judged, whoever made it. Not so `HEAD.lock`:
            // git outside writes `ref: NAME` over its start, and what a program had put after that would lengthen the name.
            Some(Guarded::Reference) => fold(host).ends_with("/head.lock"),
            Some(
                Guarded::GitFile
                | Guarded::LooseObject
                | Guarded::Pack
                | Guarded::PackIndex
                | Guarded::Cache
                | Guarded::SampleHook
                | Guarded::LfsConfig
                | Guarded::Attributes,
            )
            | None => false,
            Some(_) => true,
        }
    }

    /// The guarded file that git would rename `host` to.
    pub fn locked_by(&self, host: &Path) -> Option<(PathBuf, Guarded)> {
        let name = fold(Path::new(host.file_name().unwrap_or_default()));
        let locked = host.with_file_name(layout::locked_by(&name)?);
        self.guarded(&locked).map(|kind| (locked, kind))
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
        match watching.filter(|_| mount.kind.is_shared() && self.guards_repositories()) {
            Some((source, block)) if is_in_a_bare_repository(host, &mount.host, self.disk) => {
                let reason = "no link may lead into or out of a bare git repository";
                Err(Refusal::new(format_args!("write {asked}"), source, reason, block.fix.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Whether the rules that come with a grant of programs hold at `host`, such as those for bare repositories.
    pub fn guards_repositories_at(&self, host: &Path) -> bool {
        let folded = fold(host);
        self.guards_repositories()
            && self.mounts.holding(host).is_some_and(|mount| mount.kind.is_shared())
            && self.blocks().any(|(_, block)| block.watched_for_code(&folded).is_some())
    }

    /// Whether the file at `host` may not start with `gitdir: `. A `.git` may, and is judged by [`Self::check_content`].
    pub fn refuses_git_pointer(&self, host: &Path) -> bool {
        self.guards_repositories_at(host) && self.guarded(host) != Some(Guarded::GitFile)
    }

    /// Whether a repository takes `host` for a hook or a config, and these rules keep it read-only for that.
    pub fn is_named_code(&self, host: &Path) -> bool {
        let folded = fold(host);
        self.blocks().any(|(_, block)| matches!(block.cover, Cover::NamedCode(..)) && block.covers(host, &folded))
    }

    /// Makes the next verdict read the repositories' configs again. A permit serves many calls, and each must see them as they are.
    pub fn forget_repositories(&self) {
        self.named_code().for_each(NamedCode::clear_cache);
    }

    pub(super) fn named_code(&self) -> impl Iterator<Item = &NamedCode> {
        self.blocks().filter_map(|(_, block)| match &block.cover {
            Cover::NamedCode(.., code) => Some(&**code),
            _ => None,
        })
    }

    /// Why nothing in the mounts can be written, with the fix, if creel cannot tell which files git would run.
    pub fn why_any_file_could_be_a_hook(&self) -> Option<String> {
        let blind_spot = self.named_code().find_map(|code| code.blind_spot_everywhere())?;
        Some(format!("nothing in its mounts can be written: {}. To allow it: {}", blind_spot.reason, blind_spot.fix))
    }

    pub(super) fn guard_of(&self, host: &Path) -> Option<(Guarded, &Source, &Block)> {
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
            _ if !self.guards_repositories() => return None,
            _ if folded.ends_with("/.lfsconfig") => Guarded::LfsConfig,
            _ if folded.ends_with("/.gitattributes") => Guarded::Attributes,
            _ => guarded_in_a_bare_repository(host, folded, self.disk)?,
        };
        // Only a program's git ever runs in a scratch folder.
        let may_meet_git = |kind: MountKind| !kind.is_scratch() || (kind.is_shared() && self.guards_repositories());
        self.mounts.holding(host).is_some_and(|mount| may_meet_git(mount.kind)).then_some(kind)
    }

    fn guards_repositories(&self) -> bool {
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
}
