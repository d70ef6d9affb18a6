//! Keeps a program from switching on a driver of the owner's: a filter, diff or merge command that an attribute names.
//!
//! The owner's git runs such a command in the work tree, from where it may load a program's code, as `python -m` and `npx` do.
//! Only the user's and the machine's config count. A driver in a repository's own config is one that the owner uses there already.

use std::collections::BTreeSet;

use super::config::{Name, Setting, parse};
use super::user_config;
use super::verdict::{Verdict, shown};
use crate::Permit;

/// Each as an attribute names it, such as `filter=nbstripout`.
pub struct Drivers(BTreeSet<Vec<u8>>);

impl Permit {
    /// The drivers that the owner's git has in every repository. If its config cannot be read, nothing may be written anyway.
    pub fn owners_drivers(&self) -> Drivers {
        Drivers(user_config::load(self.disk).map(|config| config.drivers).unwrap_or_default())
    }
}

impl Drivers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails if the attributes `new` have a line with one of these drivers that `old` lacks.
    pub fn check_none_added(&self, old: &[u8], new: &[u8]) -> Verdict {
        let known: BTreeSet<_> = self.lines_in(old).collect();
        match self.lines_in(new).find(|line| !known.contains(line)) {
            Some((_, driver)) => Err(format!(
                "a program may not add, change or drop a line with {}: your own git config has a command for that, which could \
                 load a program's code from the work tree",
                shown(driver)
            )),
            None => Ok(()),
        }
    }

    /// A checkout removes a file before it writes the new one, and must not stop in between. So no such line may go either.
    pub(super) fn check_lines_stay(&self, old: &[u8], new: &[u8]) -> Verdict {
        self.check_none_added(old, new).and_then(|()| self.check_none_added(new, old))
    }

    /// Each line that names a driver, with that driver. An attribute can follow a quoted pattern without a space.
    fn lines_in<'a>(&'a self, attributes: &'a [u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        attributes.split(|byte| *byte == b'\n').filter_map(|line| {
            let mut words = line.split(|byte| b" \t\r\0".contains(byte));
            let driver = words.find_map(|word| self.0.iter().find(|driver| word.ends_with(driver)))?;
            Some((line.trim_ascii_end(), &driver[..]))
        })
    }
}

/// The attributes for which `config` has a command. They are as the file has them, so they need escaping for a terminal.
pub fn drivers_in(config: &[u8]) -> Vec<String> {
    let attributes = parse(config).unwrap_or_default().into_iter().filter_map(|setting| attribute_for(&setting));
    attributes.map(|attribute| String::from_utf8_lossy(&attribute).into_owned()).collect()
}

/// The attribute that makes git run the command of `setting`, if there is one. git-lfs has rules of its own.
pub(super) fn attribute_for(setting: &Setting) -> Option<Vec<u8>> {
    let Name { section, subsection, key } = setting.split_name();
    let has_command = matches!(
        (section, key),
        ("filter", "clean" | "smudge" | "process") | ("diff", "command" | "textconv") | ("merge", "driver")
    );
    let is_harmless = setting
        .value
        .as_deref()
        .is_none_or(|command| command.starts_with(b"git-lfs ") || matches!(command, b"" | b"true" | b"false" | b"cat"));
    Some([section.as_bytes(), b"=", subsection?].concat()).filter(|_| has_command && !is_harmless)
}
