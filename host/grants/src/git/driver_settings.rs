//! Which settings define a driver: a command that git runs where an attribute names it.

use super::code_settings::CodeSetting;
use super::config::{Name, Setting};

/// Words of a command that load code from the folder in which it runs: as in `npx a`, `uv run a`, `python -c` or `node -e`.
const LOADS_FROM_WORK_TREE: [&str; 9] = ["-c", "-e", "-m", "exec", "npx", "pnpm", "run", "yarn", "bunx"];

/// The attribute that makes git run the command of `setting`, if that counts as a driver. git-lfs has rules of its own.
///
/// Even `git status` runs a filter. A command for diffs is given a path that a program chooses, which can be an option, and a
/// verbose commit shows the program its output. One for merges counts only if it is known to look in the work tree.
pub(super) fn attribute_for(setting: &Setting) -> Option<Vec<u8>> {
    let Name { section, subsection, key } = setting.split_name();
    let command = String::from_utf8_lossy(setting.value.as_deref()?);
    let is_driver = match (section, key) {
        ("filter", "clean" | "smudge" | "process") => {
            let program =
                command.strip_prefix("/usr/local/bin/").or(command.strip_prefix("/usr/bin/")).unwrap_or(&command);
            let is_lfs = ["git-lfs ", "git lfs "].iter().any(|lfs| program.starts_with(lfs))
                && !program.contains(['|', ';', '&', '`', '$']);
            !(is_lfs || matches!(program, "" | "cat"))
        }
        ("diff", "command" | "textconv") => true,
        ("merge", "driver") => {
            command.split_whitespace().any(|word| LOADS_FROM_WORK_TREE.contains(&word))
                || CodeSetting::of(setting).is_some_and(|code| code.is_relative())
        }
        _ => false,
    };
    Some([section.as_bytes(), b"=", subsection?].concat()).filter(|_| is_driver)
}
