//! The settings by which an operator's own config runs files that a program can change.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::User;

use super::config::{Name, parse};

/// Starts a path below where git is installed, unless a whole path follows.
const INSTALLED: &str = "%(prefix)/";

/// The settings of a repository's config that run or include a file by a relative path, each with its value.
///
/// Git resolves such a path in the work tree, where nothing is protected by default. A config that git could not read
/// has none. The texts are as the file has them, so they need escaping for a terminal.
pub fn unprotected_code(config: &[u8]) -> Vec<(String, String)> {
    settings_that_name_code(config, runs_relative_file)
}

/// The settings whose command has a word that is a whole path, each with that word.
pub fn code_by_whole_path(config: &[u8]) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (setting, command) in settings_that_name_code(config, |command| !runs_relative_file(command)) {
        let paths = words_of(&command).filter(|word| word.starts_with(['/', '~']));
        found.extend(paths.map(|path| (setting.clone(), path.into())));
    }
    found
}

/// Those that name hooks or an include by a relative path, or hold a command that `is_chosen`.
fn settings_that_name_code(config: &[u8], is_chosen: fn(&str) -> bool) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for setting in parse(config).unwrap_or_default() {
        let value = String::from_utf8_lossy(setting.value.as_deref().unwrap_or_default());
        let Name { section, subsection, key } = setting.split_name();
        let names_code = match (section, subsection.is_some(), key) {
            // An include is relative to the config's own folder.
            ("include" | "includeif", _, "path") => is_relative(&value) && value.split('/').any(|name| name == ".."),
            ("core", false, "hookspath") => is_relative(&value) && value.trim_end_matches('/') != ".git/hooks",
            ("alias", _, _) | ("submodule", true, "update") => value.strip_prefix('!').is_some_and(is_chosen),
            ("core", false, "fsmonitor" | "editor" | "pager" | "sshcommand" | "askpass" | "gitproxy")
            | ("core", false, "alternaterefscommand")
            | ("credential", _, "helper")
            | ("diff", _, "external" | "command" | "textconv")
            | ("difftool" | "mergetool", true, "cmd" | "path")
            | ("filter", true, "clean" | "smudge" | "process")
            | ("gpg", _, "program" | "defaultkeycommand")
            | ("hook" | "trailer", true, "command" | "cmd")
            | ("interactive", false, "difffilter")
            | ("merge", true, "driver")
            | ("pager", false, _)
            | ("remote", true, "uploadpack" | "receivepack")
            | ("sequence", false, "editor") => is_chosen(&value),
            _ => false,
        };
        if names_code {
            found.push((String::from_utf8_lossy(&setting.name).into_owned(), value.into_owned()));
        }
    }
    found
}

/// The host paths that a setting's value may stand for, in the work tree `top`.
pub fn files_named(top: &Path, config: &Path, setting: &str, value: &str) -> Vec<PathBuf> {
    let from = |folder: &Path, written: &str| file_named(folder, Path::new(written));
    let setting = setting.to_ascii_lowercase();
    if setting.starts_with("include") {
        return vec![from(config.parent().unwrap_or(top), value)];
    }
    if setting == "core.hookspath" {
        // The hooks in husky's `_` put `node_modules/.bin` first on the `PATH`.
        let modules = value.trim_end_matches('/').ends_with("/_").then(|| top.join("node_modules"));
        return [from(top, value)].into_iter().chain(modules).collect();
    }
    // Anything else is a command, which git runs at the top of the working tree.
    let words = words_of(value);
    // A file that is not there yet counts too, since the agent could make it.
    let is_file_name = |word: &&str| word.trim_matches('.').contains(['/', '.']) && !word.contains("://");
    words.filter(is_file_name).map(|word| from(top, word)).collect()
}

/// The host path that git takes `written` for, in `folder`.
pub(super) fn file_named(folder: &Path, written: &Path) -> PathBuf {
    if let Some(rest) = written.as_os_str().as_bytes().strip_prefix(INSTALLED.as_bytes()) {
        return Path::new("/usr").join(OsStr::from_bytes(rest));
    }
    let mut names = written.iter();
    let home = match names.next().and_then(|first| first.to_str()?.strip_prefix('~')) {
        Some("") => std::env::home_dir(),
        Some(user) => User::from_name(user).ok().flatten().map(|user| user.dir),
        None => None,
    };
    home.map_or_else(|| folder.join(written), |home| home.join(names.as_path()))
}

/// For a path that git itself resolves. Git expands no variable.
fn is_relative(path: &str) -> bool {
    !path.is_empty() && !path.starts_with(['/', '~']) && !path.starts_with(INSTALLED)
}

/// A shell command cannot be judged for certain. This looks for a word that is a relative path, or a script's name.
fn runs_relative_file(command: &str) -> bool {
    let is_script = |word: &str| [".sh", ".py", ".js", ".rb", ".pl"].iter().any(|ending| word.ends_with(ending));
    words_of(command)
        // A word that starts so is filled in by the shell, or by git.
        .filter(|word| {
            is_relative(word)
                && !word.starts_with(['$', '%'])
                && !word.contains("://")
                && !word.starts_with(".git/hooks/")
        })
        .any(|word| word.contains('/') || is_script(word))
}

fn words_of(command: &str) -> impl Iterator<Item = &str> {
    command.split(|c: char| c.is_whitespace() || "!\"';&|<>()=".contains(c))
}
