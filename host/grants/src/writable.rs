//! What the patterns of `grants.writable` lift, among the rules for files that run code.

use creel_core::path::fold;
use creel_core::rules::FilePattern;

use crate::roots::Roots;

/// Git, coding agents and editors run what these hold, outside any sandbox.
pub(crate) const RUNS_CODE: [&str; 6] = [".git", ".claude", ".codex", ".gemini", ".vscode", ".mcp.json"];

#[derive(Debug, Clone)]
pub(crate) struct Writable {
    patterns: Vec<FilePattern>,
    /// Whether only a pattern that passes [`is_for_git`] lifts the rules for repositories. Otherwise a program could make a repository below
    /// any pattern, and the owner's `git status` would obey its config.
    needs_git_pattern: bool,
}

impl Writable {
    pub fn new(patterns: Vec<FilePattern>) -> Self {
        Self { patterns, needs_git_pattern: false }
    }

    pub fn require_git_pattern(&mut self) {
        self.needs_git_pattern = true;
    }

    /// Whether the rule for names such as `.vscode` is lifted at `folded`.
    pub fn lifts_names(&self, roots: &Roots, folded: &str) -> bool {
        self.patterns.iter().any(|pattern| roots.matches(pattern, folded))
    }

    /// Whether the settings and hooks of a repository may be written at `folded`.
    pub fn lifts_repositories(&self, roots: &Roots, folded: &str) -> bool {
        self.patterns
            .iter()
            .any(|pattern| roots.matches(pattern, folded) && (!self.needs_git_pattern || is_for_git(pattern)))
    }

    /// Whether a hook or a config that a repository names may be written at `folded`.
    pub fn lifts_named_code(&self, roots: &Roots, folded: &str) -> bool {
        self.lifts_repositories(roots, folded) || (self.lifts_names(roots, folded) && !is_in_dot_git(roots, folded))
    }

    /// Whether the content of a file such as `.gitattributes` goes unjudged at `folded`. Outside a `.git`, a pattern that names the very
    /// file is enough. For a `HEAD`, which makes its folder a repository, it must spell that name.
    pub fn lifts_content_rules(&self, roots: &Roots, folded: &str) -> bool {
        let (folder, name) = folded.rsplit_once('/').unwrap_or_default();
        let names_the_file = |pattern: &FilePattern| {
            roots.matches(pattern, folded)
                && !roots.matches(pattern, folder)
                && (name != "head" || fold(pattern.to_string()).ends_with("head"))
        };
        self.lifts_repositories(roots, folded)
            || (self.patterns.iter().any(names_the_file) && !is_in_dot_git(roots, folded))
    }

    pub fn lifts_no_more_than(&self, other: &Self) -> bool {
        let is_in_other = |one: &FilePattern| other.patterns.iter().any(|other| one.to_string() == other.to_string());
        self.patterns.iter().all(is_in_other)
            && (self.needs_git_pattern || !other.needs_git_pattern || self.patterns.is_empty())
    }
}

fn is_in_dot_git(roots: &Roots, folded: &str) -> bool {
    roots.below_innermost(folded).is_some_and(|rest| rest.split('/').any(|name| name == ".git"))
}

/// Whether one of its names ends in `.git`, or it is `**`.
fn is_for_git(pattern: &FilePattern) -> bool {
    let text = fold(pattern.to_string());
    text.split('/').any(|name| name.ends_with(".git")) || text == "**"
}
