//! Which of the built-in shell's variables a program gets.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use creel_sdk::Context;

use crate::lock::locked;
use crate::request::Request;

/// What the built-in shell starts with. Programs have folders of their own for these.
pub const MADE_UP: [(&str, &str); 2] = [("HOME", "/workspace"), ("TMPDIR", "/tmp")];
/// These tell of the shell itself.
const NEVER_PASSED: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

pub struct Environment {
    /// While a variable has this value, nobody has set it, and the host's default holds.
    unset: Mutex<BTreeMap<&'static str, String>>,
}

impl Environment {
    pub fn new(request: &Request, context: &Context) -> Self {
        let defaults = MADE_UP.into_iter().chain([("PATH", context.program_path.as_str())]);
        let unset = defaults.filter(|(name, _)| !request.env.contains_key(*name));
        Self { unset: Mutex::new(unset.map(|(name, value)| (name, value.into())).collect()) }
    }

    /// A script may ask for the very value that the shell made up, as `TMPDIR=/tmp` and `HOME=$PWD` do.
    pub fn note_assignments(&self, script: &str) {
        let words = script.split(|c: char| c.is_whitespace() || ";|&()".contains(c));
        for (name, value) in words.filter_map(|word| word.split_once('=')) {
            let value = value.trim_matches(['"', '\'']);
            let is_working_folder = name == "HOME" && matches!(value, "$PWD" | "${PWD}");
            if is_working_folder || MADE_UP.contains(&(name, value)) {
                locked(&self.unset).remove(name);
            }
        }
    }

    pub fn passed(&self, exported: &HashMap<String, String>) -> HashMap<String, String> {
        let unset = locked(&self.unset);
        let mut passed = exported.clone();
        passed.retain(|name, value| !NEVER_PASSED.contains(&name.as_str()) && unset.get(name.as_str()) != Some(value));
        passed
    }
}
