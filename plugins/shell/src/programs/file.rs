//! What kind of program a file is.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// What the built-in shell reads in place of a venv's link to Python.
pub const LINK_STAND_IN: &str = "#!/bin/sh\ncommand \"$0\" \"$@\"\n";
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
        && !is_venv_python(path)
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

/// Whether `path` is a venv's link to the system's Python. Following it, or asking where it leads, would be refused.
pub fn is_venv_python(path: &Path) -> bool {
    let Some(folder) = path.parent().filter(|folder| folder.ends_with("bin")) else { return false };
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"))
        && !is_system(path)
        && path.is_symlink()
        && folder.with_file_name("pyvenv.cfg").exists()
}

fn is_system(path: &Path) -> bool {
    path.starts_with("/usr") || path.starts_with("/bin")
}
