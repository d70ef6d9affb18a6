//! Checks that the host's crates, and the files inside every crate, depend one way.
//!
//! A file depends on another if it names an item that the other defines, or calls `self.method()` where the other adds
//! that method to the type. `mod x;`, `pub use` and `#[cfg(test)]` code are not dependencies.
#![allow(clippy::unwrap_used, reason = "all of this crate is a test")]

mod crate_order;
mod cycles;
mod parse;
mod resolve;

use std::fs;
use std::path::{Path, PathBuf};

/// The checkout that holds the current folder.
fn repository() -> PathBuf {
    let current = std::env::current_dir().unwrap();
    current.ancestors().find(|folder| folder.join("host/core").is_dir()).unwrap().into()
}

/// The crates directly inside `folder`.
fn crates_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut crates: Vec<PathBuf> = entries.filter(|path| path.join("Cargo.toml").is_file()).collect();
    crates.sort();
    crates
}

#[test]
fn the_files_of_each_crate_depend_one_way() {
    let repository = repository();
    let mut crates = vec![repository.join("sdk")];
    for folder in ["host", "plugins", "sdk"] {
        crates.extend(crates_in(&repository.join(folder)));
    }
    let mut report = String::new();
    for folder in crates {
        let source = folder.join("src");
        let read = |file: &Path| fs::read_to_string(source.join(file)).ok();
        let roots: Vec<&str> = ["lib.rs", "main.rs"].into_iter().filter(|root| source.join(root).is_file()).collect();
        assert!(!roots.is_empty(), "{} has no lib.rs or main.rs", source.display());
        for root in roots {
            for cycle in cycles::find(root, &read) {
                report += &format!("\nin {}:\n{cycle}", source.strip_prefix(&repository).unwrap().display());
            }
        }
    }
    assert!(report.is_empty(), "files depend on each other in a cycle\n{report}");
}

#[test]
fn the_host_crates_depend_one_way() {
    let mut manifests = crate_order::Manifests::new();
    for folder in crates_in(&repository().join("host")) {
        let name = folder.file_name().unwrap().to_string_lossy().into_owned();
        manifests.insert(name, fs::read_to_string(folder.join("Cargo.toml")).unwrap());
    }
    assert_eq!(crate_order::violations(&manifests), [""; 0]);
}
