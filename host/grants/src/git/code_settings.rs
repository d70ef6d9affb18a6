//! The settings by which the owner's own config makes git run or include a file that a program might change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::command::{files_run_by, is_script, words_of};
use super::config::{Name, Setting, parse};
use super::config_path::{is_relative, resolve};

/// A setting that names code. Its texts are as the file has them, so they need escaping for a terminal.
#[derive(Clone)]
pub struct CodeSetting {
    pub name: String,
    pub value: String,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Include,
    HooksPath,
    /// Git runs it without a shell.
    Program,
    Command,
}

/// Those of a config that name code which may lack protection. A config that git could not read has none.
pub fn unprotected_code_settings(config: &[u8]) -> Vec<CodeSetting> {
    let settings = parse(config).unwrap_or_default();
    let named = settings.iter().filter_map(CodeSetting::of);
    named.flat_map(|code| if code.is_relative() { vec![code] } else { code.whole_paths_in_command() }).collect()
}

/// The programs and scripts, as they are written, that a plain `git status` or `git commit` may run for `setting`.
pub(super) fn run_by_status_or_commit(setting: &Setting) -> Vec<PathBuf> {
    let Name { section, key, .. } = setting.split_name();
    let is_run = matches!(section, "diff" | "filter" | "gc" | "gpg" | "hook" | "lfs" | "pager" | "trailer")
        || (section == "core" && matches!(key, "fsmonitor" | "editor" | "pager"));
    match CodeSetting::of(setting).filter(|_| is_run) {
        Some(CodeSetting { kind: Kind::Program, value, .. }) if value.contains('/') => vec![value.into()],
        Some(CodeSetting { kind: Kind::Command, value, .. }) => {
            files_run_by(&value).into_iter().map(Into::into).collect()
        }
        _ => Vec::new(),
    }
}

impl CodeSetting {
    pub(super) fn of(setting: &Setting) -> Option<Self> {
        let value = String::from_utf8_lossy(setting.value.as_deref().unwrap_or_default());
        let Name { section, subsection, key } = setting.split_name();
        let kind = match (section, subsection.is_some(), key) {
            ("include" | "includeif", _, "path") => Kind::Include,
            ("core", false, "hookspath") => Kind::HooksPath,
            ("gpg", _, "program") => Kind::Program,
            ("alias", _, _) | ("submodule", true, "update") if value.starts_with('!') => Kind::Command,
            ("core", false, "fsmonitor" | "editor" | "pager" | "sshcommand" | "askpass" | "gitproxy")
            | ("core", false, "alternaterefscommand")
            | ("credential", _, "helper")
            | ("diff", _, "external" | "command" | "textconv")
            | ("difftool" | "mergetool", true, "cmd" | "path")
            | ("filter", true, "clean" | "smudge" | "process")
            | ("gpg", _, "defaultkeycommand")
            | ("gc", false, "recentobjectshook")
            | ("lfs", true, "clean" | "smudge" | "path")
            | ("hook" | "trailer", true, "command" | "cmd")
            | ("interactive", false, "difffilter")
            | ("merge", true, "driver")
            | ("pager", false, _)
            | ("remote", true, "uploadpack" | "receivepack")
            | ("sequence", false, "editor") => Kind::Command,
            _ => return None,
        };
        Some(Self { name: String::from_utf8_lossy(&setting.name).into_owned(), value: value.into_owned(), kind })
    }

    /// Whether it names a file outside the `.git` by a relative path, and so another file if the work tree changes.
    pub(super) fn is_relative(&self) -> bool {
        let value = &self.value;
        match self.kind {
            // An include is relative to the config's own folder.
            Kind::Include => is_relative(value) && value.split('/').any(|name| name == ".."),
            Kind::HooksPath => is_relative(value) && value.trim_end_matches('/') != ".git/hooks",
            Kind::Program => is_relative_file(value),
            Kind::Command => {
                words_of(value).iter().any(|word| is_relative_file(word))
                    || files_run_by(value).iter().any(|file| is_relative(file) && !file.starts_with(".git/hooks/"))
            }
        }
    }

    /// One setting for each word of its command that is a whole path.
    fn whole_paths_in_command(&self) -> Vec<Self> {
        let words = match self.kind {
            Kind::Command => words_of(&self.value),
            Kind::Program => vec![self.value.clone()],
            Kind::Include | Kind::HooksPath => Vec::new(),
        };
        let paths = words.into_iter().filter(|word| word.starts_with(['/', '~']));
        paths.map(|value| Self { value, kind: Kind::Program, ..self.clone() }).collect()
    }

    /// The host paths that it may stand for, as a setting of `config` and for a git that runs in `work_tree`.
    pub fn files(&self, work_tree: &Path, config: &Path) -> Vec<PathBuf> {
        let value = &self.value;
        match self.kind {
            Kind::Include => vec![resolve(config.parent().unwrap_or(work_tree), value.as_ref())],
            Kind::HooksPath => {
                // The hooks in husky's `_` put `node_modules/.bin` first on the `PATH`.
                let modules = value.trim_end_matches('/').ends_with("/_").then(|| work_tree.join("node_modules"));
                [resolve(work_tree, value.as_ref())].into_iter().chain(modules).collect()
            }
            Kind::Program => vec![resolve(work_tree, value.as_ref())],
            Kind::Command => {
                // A file that is not there yet counts too, since the agent could make it.
                let is_file_name = |word: &String| word.trim_matches('.').contains(['/', '.']) && !word.contains("://");
                let named: BTreeSet<String> =
                    words_of(value).into_iter().filter(is_file_name).chain(files_run_by(value)).collect();
                named.iter().map(|word| resolve(work_tree, word.as_ref())).collect()
            }
        }
    }
}

/// A shell command cannot be judged for certain. This takes a word for a file if it has a slash, or a script's extension.
fn is_relative_file(word: &str) -> bool {
    let is_placeholder = word.starts_with(['$', '%']);
    let is_url = word.contains("://");
    let is_protected = word.starts_with(".git/hooks/");
    is_relative(word) && (word.contains('/') || is_script(word)) && !(is_placeholder || is_url || is_protected)
}
