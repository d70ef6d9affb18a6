//! Globs for `hide`, `readOnly` and `writable`.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;

use crate::path::fold;

const MAX_BYTES: usize = 1024;

/// A glob that covers what it matches and everything below that.
///
/// As in `.gitignore`, a bare name matches at any depth and a pattern with a `/` inside starts at a mount's root.
/// One that starts with `/` or `~` is a whole guest or host path. Letter case and Unicode form are ignored.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct FilePattern {
    text: String,
    absolute: bool,
    anchored: bool,
    globs: GlobSet,
    /// The folders that the pattern passes through.
    ancestors: GlobSet,
}

impl FilePattern {
    /// Whether the pattern is to be matched against whole paths, not paths below a mount.
    pub fn is_absolute(&self) -> bool {
        self.absolute
    }

    /// Whether the pattern matches only from a root, as `app/key` does. `key` and `**/app/key` match at any depth.
    pub fn is_anchored(&self) -> bool {
        self.anchored
    }

    /// The path up to the first name with a wildcard, if the pattern is a whole path.
    pub fn fixed_start(&self) -> Option<PathBuf> {
        let names = Path::new(&self.text).iter();
        let fixed: PathBuf = names.take_while(|name| !name.to_string_lossy().contains(['*', '?', '[', '{'])).collect();
        match fixed.strip_prefix("~") {
            _ if !self.absolute => None,
            Ok(below_home) => Some(std::env::home_dir()?.join(below_home)),
            Err(_) => Some(fixed),
        }
    }

    /// Whether the pattern covers a path, which has been through [`fold`].
    pub fn covers(&self, folded: &str) -> bool {
        is_match(&self.globs, folded)
    }

    /// Whether a folder at `folded` could hold something that the pattern covers because of that folder's name.
    pub fn passes_through(&self, folded: &str) -> bool {
        is_match(&self.ancestors, folded)
    }
}

fn is_match(globs: &GlobSet, path: &str) -> bool {
    // A glob's `*` stops at a line break in some positions, which would let such a name slip past.
    if path.contains('\n') { globs.is_match(path.replace('\n', "\u{1}")) } else { globs.is_match(path) }
}

impl TryFrom<String> for FilePattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let invalid = |why: &dyn std::fmt::Display| {
            format!("{text:?} is not a file pattern: {why}. Write one like \"**/.env\" or \"secrets/**\"")
        };
        let home = std::env::home_dir().map(|home| home.canonicalize().unwrap_or(home));
        let expanded = match (text.strip_prefix("~/"), home) {
            (Some(rest), Some(home)) => format!("{}/{rest}", globset::escape(&home.to_string_lossy())),
            (Some(_), None) => return Err(invalid(&"there is no home folder for `~`")),
            (None, _) => text.clone(),
        };
        let folded = fold(&expanded);
        let has_slash = folded.trim_end_matches('/').contains('/');
        let stem = folded.trim_start_matches("./").trim_end_matches('/').trim_end_matches("/**");
        let mut names = stem.strip_prefix('/').unwrap_or(stem).split('/');
        if text.len() > MAX_BYTES
            || text.starts_with('!')
            || text.contains('\\')
            || names.any(|name| matches!(name, "" | "." | ".."))
        {
            return Err(invalid(&"it is empty, too long, negated, or holds `\\`, `//`, `.` or `..`"));
        }
        let stem = if has_slash { stem.to_string() } else { format!("**/{stem}") };
        let ancestors = ancestor_globs(&stem).map_err(|error| invalid(error.kind()))?;
        let globs = covering_globs(&stem).map_err(|error| invalid(error.kind()))?;
        Ok(Self { absolute: folded.starts_with('/'), anchored: !stem.starts_with("**/"), globs, ancestors, text })
    }
}

fn glob(text: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(text).literal_separator(true).build()
}

/// Matches `stem`, and everything below it.
fn covering_globs(stem: &str) -> Result<GlobSet, globset::Error> {
    let mut globs = GlobSetBuilder::new();
    globs.add(glob(&format!("{stem}/**"))?);
    globs.add(glob(stem)?);
    globs.build()
}

/// Matches each folder that `stem` names on the way to its last name.
fn ancestor_globs(stem: &str) -> Result<GlobSet, globset::Error> {
    let mut globs = GlobSetBuilder::new();
    for (end, _) in stem.match_indices('/') {
        let ancestor = &stem[..end];
        if !matches!(ancestor, "" | "**") {
            // A cut inside braces leaves no glob, and then any name may be on the way.
            globs.add(glob(ancestor).or_else(|_| Glob::new("**"))?);
        }
    }
    globs.build()
}

impl std::fmt::Display for FilePattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(pattern: &str, path: &str) -> bool {
        FilePattern::try_from(pattern.to_string()).unwrap().covers(&fold(path))
    }

    #[test]
    fn a_pattern_covers_its_match_and_all_below() {
        for path in [".git", ".git/config", "a/.GIT/hooks/x", "a\nb/.git/c\nd"] {
            assert!(covers("**/.git/**", path) && covers(".git", path), "{path}");
        }
        assert!(!covers("**/.git/**", ".github/x"));
    }

    #[test]
    fn the_fixed_start_of_a_whole_path_ends_before_its_first_wildcard() {
        let start = |pattern: &str| FilePattern::try_from(pattern.to_string()).unwrap().fixed_start();
        let keys_at_home = std::env::home_dir().map(|home| home.join("keys"));
        assert_eq!(
            ["/usr/Keys/*.pem", "~/keys/**", "usr/keys"].map(start),
            [Some("/usr/Keys".into()), keys_at_home, None]
        );
    }

    #[test]
    fn a_slash_anchors_a_pattern() {
        assert!(covers("keys/*.pem", "keys/a.pem") && covers("./keys", "keys/a") && covers("keys/", "x/keys/a"));
        assert!(!covers("keys/*.pem", "x/keys/a.pem") && !covers("./keys", "x/keys") && !covers("keys/**", "x/keys"));
    }

    #[test]
    fn a_pattern_that_could_never_match_is_refused_with_an_example() {
        for text in ["", "a/[", "../x", "!a", "a//b", r"keys\a.pem"] {
            assert!(FilePattern::try_from(text.to_string()).unwrap_err().contains("**/.env"), "{text}");
        }
    }
}
