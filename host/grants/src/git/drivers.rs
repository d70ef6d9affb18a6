//! Keeps a program from switching on a driver of the owner's: a command that an attribute such as `filter=nbstripout` makes git run.
//!
//! It runs in the work tree, from where it may load a program's code, as `python -m` and `npx` do. Where a repository uses a driver
//! already, a program need only write a file that it applies to. So no rule would help there, and `check` warns of it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::config_path::resolve;
use super::config_summary::ConfigSummary;
use super::guarded::Guarded;
use super::includes::read_judged_part;
use super::user_config;
use super::verdict::{Verdict, shown};
use crate::Permit;

pub(super) const MACRO: &[u8] = b"[attr]";

/// The owner's drivers for one repository.
pub struct Drivers {
    /// The attributes that switch one on, without those that have been seen in use.
    unused: BTreeSet<Vec<u8>>,
    used: BTreeSet<Vec<u8>>,
    /// Those that come from the repository's own config.
    local: BTreeSet<Vec<u8>>,
    /// Each macro's name, with the attributes that it stands for.
    macros: Vec<(Vec<u8>, Vec<Vec<u8>>)>,
}

impl Permit {
    /// The names of the filters that the user's config requires. None has a line break.
    pub fn filters_that_the_user_requires(&self) -> Vec<String> {
        let names = user_config::load(self.disk).unwrap_or_default().required_filters;
        names.into_iter().flat_map(String::from_utf8).collect()
    }

    /// The drivers of the user's config and of `configs`, which are a repository's. If one cannot be read, nothing may be written anyway.
    pub fn owners_drivers(&self, configs: &[PathBuf]) -> Drivers {
        let drivers_in =
            |summaries: &[ConfigSummary]| summaries.iter().flat_map(|summary| summary.drivers.clone()).collect();
        let mut summaries: Vec<_> =
            configs.iter().flat_map(|config| ConfigSummary::of(config.clone(), self.disk)).collect();
        let local = drivers_in(&summaries);
        summaries.extend(user_config::load(self.disk));
        let mut drivers = Drivers { unused: drivers_in(&summaries), used: BTreeSet::new(), local, macros: Vec::new() };
        for file in summaries.iter().flat_map(|summary| &summary.attribute_files) {
            if drivers.has_unused() {
                let content = read_judged_part(&resolve(Path::new("/"), file), Guarded::Attributes, self.disk);
                drivers.note_use_in(&content.unwrap_or_default());
            }
        }
        drivers
    }
}

impl Drivers {
    pub fn has_unused(&self) -> bool {
        !self.unused.is_empty()
    }

    pub fn used(&self) -> impl Iterator<Item = String> {
        self.used.iter().map(|driver| String::from_utf8_lossy(driver).into_owned())
    }

    pub fn has_one_for_diffs_in_use(&self) -> bool {
        self.used.iter().any(|driver| driver.starts_with(b"diff="))
    }

    /// Fails if the repository has an unused driver of its own. In another place, it could meet attributes that switch that on.
    pub fn check_repository_can_move(&self) -> Verdict {
        match self.unused.intersection(&self.local).next() {
            Some(driver) => Err(format!(
                "its config has a command for {}, which attributes in the new place could switch on; an owner can remove that setting",
                shown(driver)
            )),
            None => Ok(()),
        }
    }

    /// Takes in `attributes` that are in force, and that no program could have written freely.
    pub fn note_use_in(&mut self, attributes: &[u8]) {
        for line in attributes.split(|byte| *byte == b'\n') {
            let mut words = words(line);
            let Some(pattern) = words.next().filter(|pattern| !pattern.starts_with(b"#")) else { continue };
            match pattern.strip_prefix(MACRO) {
                Some(name) => self.macros.push((name.into(), words.map(Vec::from).collect())),
                None => {
                    for driver in self.switched_on_by(words.collect()) {
                        self.used.extend(self.unused.take(&driver));
                    }
                }
            }
        }
    }

    /// Fails if `attributes` could switch on a driver that is not in use.
    pub fn check_none_is_switched_on(&self, attributes: &[u8]) -> Verdict {
        // An attribute can follow a quoted pattern without a space.
        let mentioned = attributes.split(|byte| b"\n\"".contains(byte)).flat_map(words);
        match self.switched_on_by(mentioned.collect()).first() {
            Some(driver) => Err(format!(
                "a program may not switch on {}, which this repository does not use: your own git would run its command, and that \
                 could load a program's code from the work tree",
                shown(driver)
            )),
            None => Ok(()),
        }
    }

    /// The unused drivers among `attributes`, and in the macros that those name.
    fn switched_on_by<'a>(&'a self, mut attributes: BTreeSet<&'a [u8]>) -> Vec<Vec<u8>> {
        let mut unexpanded: Vec<_> = self.macros.iter().collect();
        while let Some(position) = unexpanded.iter().position(|(name, _)| attributes.contains(&name[..])) {
            attributes.extend(unexpanded.swap_remove(position).1.iter().map(Vec::as_slice));
        }
        self.unused.iter().filter(|driver| attributes.contains(&driver[..])).cloned().collect()
    }
}

pub(super) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| b" \t\r\0".contains(byte)).filter(|word| !word.is_empty())
}
