//! The folders from which a file pattern is matched.

use creel_core::path::{below, fold};
use creel_core::rules::FilePattern;

use crate::Mount;

/// The folded host path of each mount, and its two folded spellings. A pattern is tried on every spelling of a file.
#[derive(Debug, Clone)]
pub(crate) struct Roots(Vec<(String, [String; 2])>);

impl Roots {
    pub fn of<'a>(mounts: impl Iterator<Item = &'a Mount>) -> Self {
        Self(mounts.map(|mount| (fold(&mount.host), [&mount.guest, &mount.spelt].map(fold))).collect())
    }

    pub fn add(&mut self, mount: &Mount) {
        self.0.extend(Self::of(std::iter::once(mount)).0);
    }

    fn relative<'a>(&'a self, folded: &'a str) -> impl Iterator<Item = (&'a [String; 2], &'a str)> {
        self.0.iter().filter_map(move |(host, spellings)| Some((spellings, below(folded, host)?)))
    }

    /// Names that run code are judged below the innermost mount: an operator who mounts such a folder itself has said
    /// otherwise.
    pub fn below_innermost<'a>(&'a self, folded: &'a str) -> Option<&'a str> {
        self.relative(folded).map(|(_, rest)| rest).min_by_key(|rest| rest.len())
    }

    pub fn matches(&self, pattern: &FilePattern, folded: &str) -> bool {
        self.any_spelling(pattern, folded, FilePattern::covers)
    }

    /// Whether `pattern` could match more of the files below these roots, if it were tried below `others` too.
    pub fn would_match_more_with(&self, others: &Self, pattern: &FilePattern) -> bool {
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

    pub fn any_spelling(&self, pattern: &FilePattern, folded: &str, test: fn(&FilePattern, &str) -> bool) -> bool {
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
