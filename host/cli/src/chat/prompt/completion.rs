//! What Tab can complete: commands, and paths.

use std::path::Path;

use crate::chat::help;
use crate::message::expand_home;

const SUBAGENT_ACTIONS: [&str; 7] = ["info", "kill", "list", "log", "send", "spawn", "steer"];
/// Tab must stay quick in a huge folder.
const MAX_ENTRIES: usize = 100_000;

pub struct Completions {
    /// Where the text that they would replace begins.
    pub start: usize,
    pub choices: Vec<String>,
}

impl Completions {
    /// For `typed`, the text before the cursor. A path in a message is the agent's, and one to attach is the user's.
    pub fn of(typed: &str, workspace: &Path) -> Self {
        let word = typed.rsplit(char::is_whitespace).next().unwrap_or_default();
        let before = &typed[..typed.len() - word.len()];
        let commands = if before.is_empty() && word.starts_with('/') { words(help::names(), word) } else { Vec::new() };
        if !commands.is_empty() {
            return Self { start: 0, choices: commands };
        }
        if before == "/subagents " {
            return Self { start: before.len(), choices: words(SUBAGENT_ACTIONS.into_iter(), word) };
        }
        let (path, base) = match typed.strip_prefix("/attach ") {
            Some(path) => (path.trim_start(), Path::new(".")),
            None => (word.trim_start_matches(['@', '`', '"', '\'', '(']), workspace),
        };
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        Self { start: typed.len() - name.len(), choices: names_in(&base.join(expand_home(folder)), name) }
    }

    /// The start that all choices share.
    pub fn shared(&self) -> Option<&str> {
        let (first, last) = (self.choices.first()?, self.choices.last()?);
        let same = first.chars().zip(last.chars()).take_while(|(a, b)| a == b);
        Some(&first[..same.map(|(c, _)| c.len_utf8()).sum::<usize>()])
    }
}

fn words<'a>(all: impl Iterator<Item = &'a str>, start: &str) -> Vec<String> {
    let mut found: Vec<String> = all.filter(|word| word.starts_with(start)).map(|word| format!("{word} ")).collect();
    found.sort();
    found.dedup();
    found
}

fn names_in(folder: &Path, start: &str) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES);
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let fitting = names.filter(|name| name.starts_with(start) && name.starts_with('.') == start.starts_with('.'));
    let mut found: Vec<String> =
        fitting.map(|name| if folder.join(&name).is_dir() { name + "/" } else { name }).collect();
    found.sort();
    found
}
