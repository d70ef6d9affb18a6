//! What a program may do inside a `.git`, so that git works for it and runs none of its code outside the sandbox.
//!
//! A path in a `.git` is data, a guarded file, or refused. A guarded file can steer git, so its content is judged
//! before each change.

mod config;
mod index;
mod layout;
mod pointers;
mod remotes;
mod replay;
mod settings;
#[cfg(test)]
mod tests;
mod warnings;

use std::path::Path;

use creel_core::path::{GuestPath, fold};
use creel_core::text::{one_line, shorten};

use crate::layer::Source;
use crate::protected::Block;
use crate::{Permit, Refusal};

pub(crate) use layout::{Entry, classify};
pub use warnings::unprotected_code;

/// A kind of file whose content is judged before each change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guarded {
    /// `config` and `config.worktree`.
    Config,
    /// The steps that a rebase, cherry-pick or revert has yet to take.
    Todo,
    /// A rebase's merge strategy, which git runs as `git-merge-NAME`.
    Strategy,
    /// The options that a rebase or `git am` passes on to the commands that it runs.
    ReplayArguments,
    /// The options of a cherry-pick or revert, in the syntax of a config.
    SequencerOptions,
    /// A `.git` that is a file.
    GitFile,
    /// `commondir`, which says where the config and hooks are.
    CommonDir,
    /// The `gitdir` of a linked work tree, which says where its `.git` file is.
    WorkTreeLink,
    /// The other repositories that lend their objects.
    Alternates,
    /// The index, whose paths git trusts.
    Index,
    /// `MERGE_RR`, whose paths git trusts too.
    ConflictList,
    /// A remote that is defined by a file in `remotes` or `branches`.
    RemoteFile,
    /// A `HEAD` outside any `.git`, which could make its folder a bare repository.
    Head,
}

impl Guarded {
    /// How many of a file's first bytes [`Permit::check_content`] needs.
    pub fn judged_bytes(self) -> usize {
        match self {
            Self::Head => 256,
            Self::Index => 128 << 20,
            Self::Todo => 16 << 20,
            Self::Config | Self::ConflictList => 1 << 20,
            _ => 16 << 10,
        }
    }

    /// Whether git ignores what follows the judged bytes. Otherwise a longer file must be refused.
    pub fn may_be_longer(self) -> bool {
        self == Self::Head
    }
}

impl Permit {
    /// Whether each change to the file at `host` must pass [`Self::check_content`], and as what.
    pub fn guarded(&self, host: &Path) -> Option<Guarded> {
        self.guard_of(host).map(|(kind, ..)| kind)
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
        let verdict = match kind {
            Guarded::Config => settings::check(self, folder, old, new),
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
            Guarded::ConflictList => index::check_conflict_list(new),
            Guarded::RemoteFile => Err("it would define a remote outside the config; use `git remote add`".into()),
            Guarded::Head => check_head(old, new),
        };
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

    fn guard_of(&self, host: &Path) -> Option<(Guarded, &Source, &Block)> {
        let folded = fold(host);
        // This settles nearly every file.
        if !folded.contains("/.git") && !folded.ends_with("/head") {
            return None;
        }
        self.blocks().find_map(|(source, block)| {
            let below_mount = block.watched_for_code(&folded)?;
            let kind = match classify(below_mount) {
                Some(Entry::Guarded(kind)) => kind,
                None if self.could_be_a_bare_head(host, &folded) => Guarded::Head,
                _ => return None,
            };
            Some((kind, source, block))
        })
    }

    fn could_be_a_bare_head(&self, host: &Path, folded: &str) -> bool {
        folded.ends_with("/head")
            && !folded.contains("/.git/")
            && self.mounts.holding(host).is_some_and(|mount| !mount.kind.is_scratch())
    }

    /// Whether these rules hold for all that steers a git whose own folder is `host`.
    fn protects_git_folder(&self, host: &Path) -> bool {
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

/// Whether `path` looks like a file in a repository's `objects`, be it bare or not.
///
/// A hard link to there must fail, and not be made as a copy. Git copies when it cannot link, but gives up when a link
/// turns out to be another file.
pub fn is_object(path: &Path) -> bool {
    let names: Vec<&[u8]> = path.iter().map(|name| name.as_encoded_bytes()).collect();
    names.windows(3).any(|names| match names {
        [b"objects", b"pack" | b"info", _] => true,
        [b"objects", start @ [_, _], _] => start.iter().all(u8::is_ascii_hexdigit),
        _ => false,
    })
}

/// The error is the reason for a refusal.
type Verdict = Result<(), String>;

/// A bare repository that the operator made may change its branch. One whose `HEAD` stays the same is being moved.
fn check_head(old: &[u8], new: &[u8]) -> Verdict {
    if !is_head_of_a_repository(new) || (is_head_of_a_repository(old) && old != new) {
        return Ok(());
    }
    Err("this HEAD would make its folder a bare git repository, whose config and hooks run code outside the sandbox; \
         make bare repositories in /tmp or $TMPDIR"
        .into())
}

/// Git takes a folder for a repository only if its `HEAD` starts with a reference or an object's id.
fn is_head_of_a_repository(content: &[u8]) -> bool {
    match content.strip_prefix(b"ref:") {
        Some(rest) => rest.trim_ascii_start().starts_with(b"refs/"),
        None => content.get(..40).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit)),
    }
}

/// A program's bytes, fit for a refusal.
fn shown(bytes: &[u8]) -> String {
    one_line(&shorten(&String::from_utf8_lossy(bytes), 120)).into_owned()
}
