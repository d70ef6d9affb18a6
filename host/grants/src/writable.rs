//! What the patterns of `grants.writable` lift, among the rules for files that run code.

use creel_core::rules::FilePattern;

use crate::roots::Roots;

/// Git, coding agents and editors run what these hold, outside any sandbox.
pub(crate) const RUNS_CODE: [&str; 6] = [".git", ".claude", ".codex", ".gemini", ".vscode", ".mcp.json"];
const READ_BY_GIT: [&str; 3] = [".gitattributes", ".lfsconfig", "head"];

#[derive(Debug, Clone)]
pub(crate) struct Writable {
    patterns: Vec<FilePattern>,
    /// Whether a pattern that was written for another name leaves the repositories below that name protected. A program could otherwise
    /// make a folder of that name, put a repository in it, and commit that, so that the owner's `git status` obeys its config.
    spares_repositories: bool,
}

impl Writable {
    pub fn new(patterns: Vec<FilePattern>) -> Self {
        Self { patterns, spares_repositories: false }
    }

    pub fn spare_repositories(&mut self) {
        self.spares_repositories = true;
    }

    /// Whether the rule for names such as `.vscode` is lifted at `folded`.
    pub fn lifts_names(&self, roots: &Roots, folded: &str) -> bool {
        self.patterns.iter().any(|pattern| roots.matches(pattern, folded))
    }

    /// Whether the rules for repositories are lifted at `folded`.
    pub fn lifts_git_rules(&self, roots: &Roots, folded: &str) -> bool {
        let is_spared =
            || self.spares_repositories && roots.below_innermost(folded).is_some_and(needs_a_pattern_for_git);
        self.patterns.iter().any(|pattern| roots.matches(pattern, folded) && (is_for_git(pattern) || !is_spared()))
    }

    pub fn lifts_no_more_than(&self, other: &Self) -> bool {
        let is_in_other = |one: &FilePattern| other.patterns.iter().any(|other| one.to_string() == other.to_string());
        self.patterns.iter().all(is_in_other)
            && (self.spares_repositories || !other.spares_repositories || self.patterns.is_empty())
    }
}

/// Whether `path`, which starts below its mount, is in a `.git`, or below a name that has a rule of its own.
fn needs_a_pattern_for_git(path: &str) -> bool {
    let mut names = path.rsplit('/');
    names.next() == Some(".git") || names.any(|name| RUNS_CODE.contains(&name) || READ_BY_GIT.contains(&name))
}

/// Whether it spells `.git`, or covers everything.
fn is_for_git(pattern: &FilePattern) -> bool {
    let text = pattern.to_string();
    text.split('/').any(|name| name.eq_ignore_ascii_case(".git")) || text.chars().all(|c| "*/".contains(c))
}
