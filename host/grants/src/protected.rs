//! Files that stay hidden or read-only inside a granted folder.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::path::{below, fold, within};
use creel_core::rules::FilePattern;

use crate::roots::Roots;
use crate::writable::{RUNS_CODE, Writable};
use crate::{Disk, MountKind, Mounts, REPLACEMENT_NAME, Refusal, Trail, git};

/// Hidden from subagents and third-party plugins.
pub const PRIVATE_FILES: [&str; 6] = ["SOUL.md", "IDENTITY.md", "USER.md", "HEARTBEAT.md", "MEMORY.md", "memory"];
/// Read-only for subagents and third-party plugins, because they end up in the parent's prompt.
pub const SHARED_PROMPT_FILES: [&str; 4] = ["AGENTS.md", "TOOLS.md", "skills", ".agents"];
/// How many levels into a folder of skills or memories a link still protects its target.
pub const PROTECTED_LINK_LEVELS: u32 = 3;

const LOGS_HOLD_VARIABLES: &str = "the logs of git-lfs are hidden, since they hold the variables of whoever ran it";

/// A rule that hides what it covers, or makes it read-only.
#[derive(Debug, Clone)]
pub(crate) struct Block {
    pub cover: Cover,
    pub hides: bool,
    pub reason: &'static str,
    pub fix: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) enum Cover {
    /// A path and all below it, but for the folders in `except`.
    Tree {
        path: PathBuf,
        folded: String,
        except: Vec<PathBuf>,
    },
    Pattern(Box<FilePattern>, Roots),
    /// Every name that starts with [`REPLACEMENT_NAME`].
    Replacement,
    /// [`RUNS_CODE`], but for what `grants.writable` lifts.
    RunsCode(Writable, Roots),
    /// The settings and hooks of a repository whose folder is not named `.git`, but for what `grants.writable` lifts.
    BareRepository(Writable, Roots, Disk),
    /// The hooks and configs that a repository keeps outside its own folder, but for what `grants.writable` lifts.
    NamedCode(Writable, Roots, Arc<git::NamedCode>),
    /// The logs that git-lfs keeps in a repository.
    LfsLogs(Disk),
}

impl Block {
    pub fn tree(path: &Path, hides: bool, reason: &'static str) -> Self {
        Self::tree_except(path, Vec::new(), hides, reason)
    }

    pub fn tree_except(path: &Path, except: Vec<PathBuf>, hides: bool, reason: &'static str) -> Self {
        Self { cover: Cover::Tree { path: path.into(), folded: fold(path), except }, hides, reason, fix: None }
    }

    /// `folded` is `host` after [`fold`]. Exceptions widen, so they compare exact bytes.
    pub fn covers(&self, host: &Path, folded: &str) -> bool {
        match &self.cover {
            Cover::Tree { folded: base, except, .. } => {
                below(folded, base).is_some() && !except.iter().any(|open| within(host, open))
            }
            Cover::Pattern(pattern, roots) => roots.matches(pattern, folded),
            // One search settles nearly every path.
            Cover::Replacement => {
                folded.contains(REPLACEMENT_NAME) && folded.split('/').any(|name| name.starts_with(REPLACEMENT_NAME))
            }
            Cover::RunsCode(writable, roots) => {
                let is_protected = |name| match name {
                    ".git" => !writable.lifts_repositories(roots, folded),
                    _ => runs_code(name) && !writable.lifts_names(roots, folded),
                };
                roots.below_innermost(folded).is_some_and(|rest| rest.split('/').any(is_protected))
            }
            Cover::BareRepository(writable, roots, disk) => {
                git::steers_a_bare_repository(host, folded, *disk)
                    && roots.below_innermost(folded).is_some_and(|rest| !rest.is_empty())
                    && !writable.lifts_repositories(roots, folded)
            }
            Cover::NamedCode(writable, roots, code) => {
                roots.below_innermost(folded).is_some()
                    && code.any_path_matches(host, |place| below(folded, place).is_some())
                    && !writable.lifts_named_code(roots, folded)
            }
            Cover::LfsLogs(disk) => git::is_lfs_log(host, folded, *disk),
        }
    }

    /// The refusal of `host`, which it covers. `layer` is the one that has this rule.
    pub fn refuse(&self, tried: impl Display, layer: impl Display, host: &Path) -> Refusal {
        if matches!(self.cover, Cover::RunsCode(..)) && git::has_refused_name(host) {
            let reason =
                "git could take its folder for a repository; choose a name with no part `objects` or `commondir`";
            return Refusal::new(tried, layer, reason, None);
        }
        if matches!(self.cover, Cover::BareRepository(..))
            || git::is_in_git_folder(host) && matches!(self.cover, Cover::RunsCode(..))
        {
            let fix = self.fix.as_ref().map(|fix| format!("{fix}, with a name that ends in `.git`"));
            return Refusal::new(tried, layer, self.reason, fix);
        }
        if let Cover::NamedCode(.., code) = &self.cover
            && let Some(blind_spot) = code.blind_spot(host)
        {
            return Refusal::new(tried, layer, blind_spot.reason, Some(blind_spot.fix.into()));
        }
        Refusal::new(tried, layer, self.reason, self.fix.clone())
    }

    /// For a path that it covers: whether programs are refused as components are. They may change git's data.
    pub fn binds_programs(&self, folded: &str) -> bool {
        let Cover::RunsCode(writable, roots) = &self.cover else { return true };
        let Some(rest) = roots.below_innermost(folded) else { return true };
        (rest.split('/').any(|name| name != ".git" && runs_code(name)) && !writable.lifts_names(roots, folded))
            || !matches!(git::classify(rest), Some(git::Entry::Data | git::Entry::Guarded(_)))
    }

    /// If this is the rule for files that run code, and `grants.writable` does not lift it here: the path below its
    /// mount.
    pub fn watched_for_code<'a>(&'a self, folded: &'a str) -> Option<&'a str> {
        let Cover::RunsCode(writable, roots) = &self.cover else { return None };
        roots.below_innermost(folded).filter(|_| !writable.lifts_content_rules(roots, folded))
    }

    /// Whether something that it covers could lie below `host`, which `folded` spells too.
    pub fn lies_beyond(&self, host: &Path, folded: &str) -> bool {
        match &self.cover {
            Cover::Tree { folded: base, .. } => below(base, folded).is_some(),
            Cover::Pattern(pattern, roots) => roots.any_spelling(pattern, folded, FilePattern::passes_through),
            Cover::NamedCode(writable, roots, code) => {
                let is_lifted = |place: &str| writable.lifts_named_code(roots, place);
                roots.below_innermost(folded).is_some()
                    && code.any_path_matches(host, |place| below(place, folded).is_some() && !is_lifted(place))
            }
            Cover::Replacement | Cover::RunsCode(..) | Cover::BareRepository(..) | Cover::LfsLogs(_) => false,
        }
    }

    /// Whether this rule refuses all that `other` does. In doubt it says no.
    pub fn covers_all_of(&self, other: &Self) -> bool {
        let same = |one: &FilePattern, other: &FilePattern| one.to_string() == other.to_string();
        let covers = match (&self.cover, &other.cover) {
            (Cover::Tree { path, except, .. }, Cover::Tree { path: other_path, except: other_except, .. }) => {
                path == other_path && except.iter().all(|open| other_except.contains(open))
            }
            (Cover::Pattern(pattern, roots), Cover::Pattern(other, other_roots)) => {
                same(pattern, other) && !roots.would_match_more_with(other_roots, pattern)
            }
            (Cover::Replacement, Cover::Replacement) | (Cover::LfsLogs(_), Cover::LfsLogs(_)) => true,
            (Cover::RunsCode(writable, _), Cover::RunsCode(other_writable, _))
            | (Cover::BareRepository(writable, ..), Cover::BareRepository(other_writable, ..))
            | (Cover::NamedCode(writable, ..), Cover::NamedCode(other_writable, ..)) => {
                writable.lifts_no_more_than(other_writable)
            }
            _ => false,
        };
        covers && (self.hides || !other.hides)
    }

    pub fn describe(&self, mounts: &Mounts) -> String {
        match &self.cover {
            Cover::Tree { path, .. } => mounts.guest_path(path).display().to_string(),
            Cover::Pattern(pattern, _) => pattern.to_string(),
            Cover::Replacement => REPLACEMENT_NAME.into(),
            Cover::RunsCode(..) => RUNS_CODE.join(", "),
            Cover::BareRepository(..) => "the settings and hooks of bare repositories".into(),
            Cover::NamedCode(..) => "the hooks and configs that a repository names".into(),
            Cover::LfsLogs(_) => "the logs of git-lfs".into(),
        }
    }
}

fn runs_code(name: &str) -> bool {
    RUNS_CODE.contains(&name)
}

/// Extends the rule for files that run code, if `blocks` have it, to bare repositories and to the hooks and configs that a
/// repository names, and hides the logs of git-lfs. That takes more looks at the disk, so only those who may run git pay for it.
pub(crate) fn guard_repositories(blocks: &mut Vec<Block>, mounts: &Mounts, disk: Disk) {
    if guards_repositories(blocks) {
        return;
    }
    let folders = || mounts.iter().filter(|mount| mount.kind.is_shared());
    let extended = blocks.iter_mut().find_map(|block| {
        let Cover::RunsCode(writable, _) = &mut block.cover else { return None };
        writable.require_git_pattern();
        let writable = writable.clone();
        let roots = Roots::of(folders());
        let code = Arc::new(git::NamedCode::new(folders().cloned().collect(), disk));
        let reason =
            "your git takes it for a hook or a config, and files that run code outside the sandbox are read-only";
        Some([
            Block { cover: Cover::BareRepository(writable.clone(), roots.clone(), disk), ..block.clone() },
            Block { cover: Cover::NamedCode(writable, roots, code), reason, ..block.clone() },
            Block { cover: Cover::LfsLogs(disk), hides: true, reason: LOGS_HOLD_VARIABLES, fix: None },
        ])
    });
    blocks.extend(extended.into_iter().flatten());
}

/// Extends the rules for repositories, if `blocks` have them, to `/data`. All of an agent's sessions share that, so a git with more
/// authority may run there.
pub(crate) fn guard_data(blocks: &mut [Block], mounts: &Mounts) {
    let Some(data) = mounts.of_kind(MountKind::Data).filter(|_| guards_repositories(blocks)) else { return };
    for block in blocks {
        if let Cover::RunsCode(_, roots) | Cover::BareRepository(_, roots, _) | Cover::NamedCode(_, roots, _) =
            &mut block.cover
        {
            roots.add(data);
        }
    }
}

fn guards_repositories(blocks: &[Block]) -> bool {
    blocks.iter().any(|block| matches!(block.cover, Cover::BareRepository(..)))
}

/// Where a protected name is a link, what it leads to is the protected file.
pub(crate) fn cover_link_targets(blocks: &mut Vec<Block>, links: impl IntoIterator<Item = PathBuf>, disk: Disk) {
    let mut more = Vec::new();
    for link in links {
        let folded = fold(&link);
        for block in blocks.iter().filter(|block| block.covers(&link, &folded)) {
            let Trail { real, links, .. } = (disk.trail)(&link);
            let same_rule =
                |path: &PathBuf| Block { fix: block.fix.clone(), ..Block::tree(path, block.hides, block.reason) };
            more.extend(links.iter().skip(1).chain([&real]).map(same_rule));
        }
    }
    blocks.append(&mut more);
}
