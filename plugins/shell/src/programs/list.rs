//! Tells the commands that are programs from those of the built-in shell.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::OnceLock;

use creel_sdk::Context;

/// Bash runs these itself, even where a program has the name.
const SHELLS_OWN: &str = ". : [ alias bg bind break builtin caller cd command compgen complete compopt continue declare \
    dirs disown echo enable eval exec exit export false fc fg getopts hash help history jobs kill let local logout \
    mapfile popd printf pushd pwd read readarray readonly return set shift shopt source suspend test times trap true \
    type typeset ulimit umask unalias unset wait";

pub struct List {
    /// Names and whole paths, as they were granted.
    entries: Vec<String>,
    /// The bare names that stand for a listed program.
    pub names: BTreeSet<String>,
    pub built_in_names: OnceLock<Vec<String>>,
}

impl List {
    pub fn new(context: &Context) -> Self {
        let names = context.programs.iter().filter_map(|program| name_on(&context.program_path, program));
        let names = names.chain(context.commands.iter().map(String::as_str));
        let names = names.filter(|name| !SHELLS_OWN.split(' ').any(|own| own == *name)).map(String::from).collect();
        Self { entries: context.programs.clone(), names, built_in_names: OnceLock::new() }
    }

    /// Whether any native program is granted.
    pub fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(String::as_str).filter(|entry| entry.contains('/'))
    }

    /// Whether a command is for the host to start, as far as its spelling tells.
    pub fn is_native(&self, command: &str) -> bool {
        let name = command.strip_prefix("/usr/bin/").or(command.strip_prefix("/bin/")).unwrap_or(command);
        let is_built_in = self.built_in_names.get().is_some_and(|names| names.iter().any(|own| own == name));
        self.names.contains(name) || name.contains('/') || !is_built_in
    }
}

/// The bare name that starts `program`, if it has one.
fn name_on<'a>(search_path: &str, program: &'a str) -> Option<&'a str> {
    match program.rsplit_once('/') {
        Some((folder, name)) => {
            search_path.split(':').any(|entry| Path::new(entry) == Path::new(folder)).then_some(name)
        }
        None => Some(program),
    }
}
