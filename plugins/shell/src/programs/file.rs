//! What kind of program a file is.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use bashkit::normalize_path;

/// What the built-in shell reads in place of a link to one of the system's programs.
pub const LINK_STAND_IN: &str = "#!/bin/sh\ncommand \"$0\" \"$@\"\n";
const MAX_LINKS: usize = 8;
/// Linux reads so much of a `#!` line.
const FIRST_BYTES: u64 = 256;

pub enum Kind {
    /// Or anything else that the shell cannot read. The host says what is wrong with it.
    Binary,
    /// A text file, with the program and the arguments that its `#!` line names, if any.
    Script(Vec<String>),
}

pub fn kind_of(path: &Path) -> Kind {
    let mut first = Vec::new();
    let is_read = !is_system(path)
        && !leads_to_system(path)
        && File::open(path).and_then(|file| file.take(FIRST_BYTES).read_to_end(&mut first)).is_ok();
    if !is_read || first.contains(&0) {
        return Kind::Binary;
    }
    let first = String::from_utf8_lossy(&first);
    let line = first.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    let words = line.split_whitespace();
    // The list is about the program that `env` would start.
    Kind::Script(words.skip_while(|word| word.ends_with("/env") || *word == "-S").map(String::from).collect())
}

/// Whether `path` is a link to the system's folders, as a venv's `python` is.
pub fn leads_to_system(path: &Path) -> bool {
    let mut path = path.to_path_buf();
    for _ in 0..MAX_LINKS {
        if is_system(&path) {
            return false;
        }
        let Ok(target) = fs::read_link(&path) else { return false };
        path = normalize_path(&path.parent().unwrap_or(&path).join(target));
        if is_system(&path) {
            return true;
        }
    }
    false
}

fn is_system(path: &Path) -> bool {
    path.starts_with("/usr") || path.starts_with("/bin")
}
