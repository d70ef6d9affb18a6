//! Files that stay hidden or read-only inside a granted folder.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::path::{below, fold, within};
use creel_core::rules::FilePattern;

use crate::{Disk, Mount, MountKind, Mounts, REPLACEMENT_NAME, Refusal, Trail, git};

/// Hidden from subagents and third-party plugins.
pub const PRIVATE_FILES: [&str; 6] = ["SOUL.md", "IDENTITY.md", "USER.md", "HEARTBEAT.md", "MEMORY.md", "memory"];
/// Read-only for subagents and third-party plugins, because they end up in the parent's prompt.
pub const SHARED_PROMPT_FILES: [&str; 4] = ["AGENTS.md", "TOOLS.md", "skills", ".agents"];
/// How many levels into a folder of skills or memories a link still protects its target.
pub const PROTECTED_LINK_LEVELS: u32 = 3;
/// Git, coding agents and editors run what these hold, outside any sandbox.
const RUNS_CODE: [&str; 6] = [".git", ".claude", ".codex", ".gemini", ".vscode", ".mcp.json"];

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
    /// [`RUNS_CODE`], but for what these patterns cover.
    RunsCode(Vec<FilePattern>, Roots),
    /// The settings and hooks of a repository whose folder is not named `.git`, but for what these patterns cover.
    BareRepository(Vec<FilePattern>, Roots, Disk),
    /// The hooks and configs that a repository keeps outside its own folder, but for what these patterns cover.
    NamedCode(Vec<FilePattern>, Roots, Arc<git::NamedCode>),
    /// The logs that git-lfs keeps in a repository.
    LfsLogs(Disk),
}

/// The folded host path of each mount, and its two folded spellings. A pattern is tried on every spelling of a file.
#[derive(Debug, Clone)]
pub(crate) struct Roots(Vec<(String, [String; 2])>);

impl Roots {
    pub fn of<'a>(mounts: impl Iterator<Item = &'a Mount>) -> Self {
        Self(mounts.map(|mount| (fold(&mount.host), [&mount.guest, &mount.spelt].map(fold))).collect())
    }

    fn relative<'a>(&'a self, folded: &'a str) -> impl Iterator<Item = (&'a [String; 2], &'a str)> {
        self.0.iter().filter_map(move |(host, spellings)| Some((spellings, below(folded, host)?)))
    }

    /// Names that run code are judged below the innermost mount: an operator who mounts such a folder itself has said
    /// otherwise.
    fn below_innermost<'a>(&'a self, folded: &'a str) -> Option<&'a str> {
        self.relative(folded).map(|(_, rest)| rest).min_by_key(|rest| rest.len())
    }

    fn matches(&self, pattern: &FilePattern, folded: &str) -> bool {
        self.any_spelling(pattern, folded, FilePattern::covers)
    }

    /// Whether `pattern` could match more of the files below these roots, if it were tried below `others` too.
    fn would_match_more_with(&self, others: &Self, pattern: &FilePattern) -> bool {
        // A pattern is tried from every root. A new outer root lets it match the folders on the way down to an old one,
        // and a new inner root gives an anchored pattern another place to start.
        let adds_matches = |added: &str, root: &str| match below(root, added) {
            Some(between) if !between.is_empty() => {
                pattern.is_absolute() || pattern.covers(between) || pattern.passes_through(between)
            }
            _ => below(added, root).is_some() && pattern.is_anchored(),
        };
        let mut added = others.0.iter().filter(|other| !self.0.contains(other));
        added.any(|(added, _)| self.0.iter().any(|(root, _)| adds_matches(added, root)))
    }

    fn any_spelling(&self, pattern: &FilePattern, folded: &str, test: fn(&FilePattern, &str) -> bool) -> bool {
        if pattern.is_absolute() {
            let spelt = |root: &str, rest: &str| test(pattern, format!("{root}/{rest}").trim_end_matches('/'));
            return test(pattern, folded)
                || self.relative(folded).any(|(roots, rest)| roots.iter().any(|root| spelt(root, rest)));
        }
        // A mount of one file has no path below it, and goes by its name.
        let name = || folded.rsplit('/').next().unwrap_or_default();
        self.relative(folded).any(|(_, rest)| test(pattern, if rest.is_empty() { name() } else { rest }))
    }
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
                roots.below_innermost(folded).is_some_and(|rest| rest.split('/').any(runs_code))
                    && !writable.iter().any(|pattern| roots.matches(pattern, folded))
            }
            Cover::BareRepository(writable, roots, disk) => {
                git::steers_a_bare_repository(host, folded, *disk)
                    && roots.below_innermost(folded).is_some_and(|rest| !rest.is_empty())
                    && !writable.iter().any(|pattern| roots.matches(pattern, folded))
            }
            Cover::NamedCode(writable, roots, code) => {
                roots.below_innermost(folded).is_some()
                    && code.any_path_matches(host, |place| below(folded, place).is_some())
                    && !writable.iter().any(|pattern| roots.matches(pattern, folded))
            }
            Cover::LfsLogs(disk) => git::is_lfs_log(host, folded, *disk),
        }
    }

    /// The refusal of `host`, which it covers. `layer` is the one that has this rule.
    pub fn refuse(&self, tried: impl Display, layer: impl Display, host: &Path) -> Refusal {
        if matches!(self.cover, Cover::RunsCode(..)) && git::is_refused_branch(host) {
            let reason =
                "git could take its folder for a repository; choose a name with no part `objects` or `commondir`";
            return Refusal::new(tried, layer, reason, None);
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
        let Cover::RunsCode(_, roots) = &self.cover else { return true };
        let Some(rest) = roots.below_innermost(folded) else { return true };
        rest.split('/').any(|name| name != ".git" && runs_code(name))
            || !matches!(git::classify(rest), Some(git::Entry::Data | git::Entry::Guarded(_)))
    }

    /// If this is the rule for files that run code, and `grants.writable` does not lift it here: the path below its
    /// mount.
    pub fn watched_for_code<'a>(&'a self, folded: &'a str) -> Option<&'a str> {
        let Cover::RunsCode(writable, roots) = &self.cover else { return None };
        roots.below_innermost(folded).filter(|_| !writable.iter().any(|pattern| roots.matches(pattern, folded)))
    }

    /// Whether something that it covers could lie below `host`, which `folded` spells too.
    pub fn lies_beyond(&self, host: &Path, folded: &str) -> bool {
        match &self.cover {
            Cover::Tree { folded: base, .. } => below(base, folded).is_some(),
            Cover::Pattern(pattern, roots) => roots.any_spelling(pattern, folded, FilePattern::passes_through),
            Cover::NamedCode(writable, roots, code) => {
                let is_lifted = |place: &str| writable.iter().any(|pattern| roots.matches(pattern, place));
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
                writable.iter().all(|open| other_writable.iter().any(|other| same(open, other)))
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
    let extended = blocks.iter().find_map(|block| {
        let Cover::RunsCode(writable, _) = &block.cover else { return None };
        let roots = Roots::of(folders());
        let code = Arc::new(git::NamedCode::new(folders().cloned().collect(), disk));
        let reason =
            "your git takes it for a hook or a config, and files that run code outside the sandbox are read-only";
        Some([
            Block { cover: Cover::BareRepository(writable.clone(), roots.clone(), disk), ..block.clone() },
            Block { cover: Cover::NamedCode(writable.clone(), roots, code), reason, ..block.clone() },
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
            roots.0.extend(Roots::of(std::iter::once(data)).0);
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
