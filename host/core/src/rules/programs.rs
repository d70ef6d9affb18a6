//! The entries of a list of native programs.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{path, text};

const MAX_BYTES: usize = 1024;

/// A name on `PATH`, a whole path as a guest spells it, or `*` for any program.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ProgramRule(String);

impl ProgramRule {
    pub fn is_any(&self) -> bool {
        self.0 == "*"
    }

    /// `spelling` is a program's name on `PATH`, or its clean, whole path.
    pub fn covers(&self, spelling: &str) -> bool {
        self.is_any() || self.0 == spelling
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ProgramRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let invalid = |why: &str| {
            let text = text::shorten(&text, 200);
            format!("{text:?} is not a program: {why}. Write one like \"git\", \"/usr/bin/git\" or \"*\"")
        };
        if text.is_empty() || text.len() > MAX_BYTES || text.contains(char::is_control) {
            return Err(invalid("it is empty, too long, or holds a control character"));
        }
        if text != "*" && text.contains('*') {
            return Err(invalid("`*` may only stand alone"));
        }
        if let Some(below_home) = text.strip_prefix("~/") {
            let home = std::env::home_dir().ok_or_else(|| invalid("there is no home folder for `~`"))?;
            return Ok(Self(path::join(&home, Path::new(below_home)).to_string_lossy().into_owned()));
        }
        if text.starts_with('/') {
            return Ok(Self(path::join(Path::new("/"), Path::new(&text)).to_string_lossy().into_owned()));
        }
        if text.contains('/') {
            return Err(invalid("a path must be whole, such as \"/workspace/gradlew\""));
        }
        if text.contains(char::is_whitespace) {
            return Err(invalid("a program is granted with any arguments, so give its name alone"));
        }
        Ok(Self(text))
    }
}

impl fmt::Display for ProgramRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_one_spelling_or_all() {
        let rule = |text: &str| ProgramRule::try_from(text.to_string()).unwrap();
        assert!(rule("g++").covers("g++") && rule("/usr//bin/./git").covers("/usr/bin/git") && rule("*").covers("x"));
        assert!(!rule("git").covers("/workspace/git") && !rule("git").covers("Git"));
    }

    #[test]
    fn a_rule_that_would_not_mean_what_it_says_is_refused_with_an_example() {
        for text in ["", "git status", "py*", "bin/tool", "./tool", "a\nb"] {
            assert!(ProgramRule::try_from(text.to_string()).unwrap_err().contains("/usr/bin/git"), "{text}");
        }
    }
}
