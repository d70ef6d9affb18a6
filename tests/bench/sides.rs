//! One project in three places: under creel, behind `bindfs`, and unconfined. Each runs commands with `bash -c`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::bindfs::Bindfs;
use crate::mcp::Mcp;
use crate::probe::{median, output, timed};
use crate::support::*;

pub const HEADING: &str =
    "| Work | creel | `bindfs` | Unconfined | creel / `bindfs` | creel / unconfined |\n|---|---|---|---|---|---|";

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The folders that a Rust build reads beside its project.
pub struct Rust {
    pub sysroot: PathBuf,
    pub cargo_home: PathBuf,
}

/// What to time.
pub struct Work<'a> {
    pub name: &'a str,
    pub command: &'a str,
    /// A command that runs before each batch, and is not timed.
    pub reset: Option<&'a str>,
    pub batches: usize,
    pub batch: usize,
}

enum Side {
    Creel(Mcp),
    Plain { folder: PathBuf, variables: BTreeMap<&'static str, String> },
}

impl Side {
    fn run(&mut self, command: &str) -> String {
        match self {
            Self::Creel(mcp) => mcp.exec(command),
            Self::Plain { folder, variables } => {
                let mut bash = Command::new("/usr/bin/bash");
                output(bash.args(["--norc", "-c", command]).current_dir(folder).env_clear().envs(&*variables))
            }
        }
    }
}

/// The fields are dropped in this order, so each folder outlasts what uses it.
pub struct Sides {
    sides: [Side; 3],
    _mounts: Vec<Bindfs>,
    _world: World,
    _copies: TempDir,
}

impl Sides {
    /// Each side has its own copy, or git's index and a build's outputs would go stale at each change of side.
    /// `bindfs` serves the folders that creel serves: the project, and those of `rust`.
    pub fn of(project: &Path, rust: Option<&Rust>) -> Self {
        // Below this repository, cargo would take a project for a member of its workspace.
        let copies = tempfile::tempdir_in("/var/tmp").unwrap();
        let [confined, served, unconfined] = ["creel", "bindfs", "unconfined"].map(|name| {
            let copy = copies.path().join(name);
            output(Command::new("cp").arg("-a").arg(project.join(".")).arg(&copy));
            copy
        });
        let plain = |folder: &Path, home: &str, rust: Option<&Rust>| {
            let (home, mut variables) = (copies.path().join(home), variables(rust));
            std::fs::create_dir(&home).unwrap();
            variables.insert("HOME", home.display().to_string());
            Side::Plain { folder: folder.into(), variables }
        };

        let folders = rust.iter().flat_map(|rust| [&rust.sysroot, &rust.cargo_home]);
        let fs: Vec<Value> = folders.map(|folder| json!({ "host": folder })).collect();
        let grants = json!({ "programs": ["*"], "fs": fs, "env": variables(rust), "hide": ["**/.env", "**/*.pem"] });
        let world = World::new().defaults(json!({ "workspace": confined, "grants": grants }));

        let mut mounts = vec![Bindfs::of(&served, "rw")];
        let served_rust = rust.map(|rust| {
            mounts.extend([Bindfs::of(&rust.sysroot, "ro"), Bindfs::of(&rust.cargo_home, "ro")]);
            Rust { sysroot: mounts[1].path.clone(), cargo_home: mounts[2].path.clone() }
        });

        let sides = [
            Side::Creel(Mcp::start(&world)),
            plain(&mounts[0].path, "bindfs-home", served_rust.as_ref()),
            plain(&unconfined, "unconfined-home", rust),
        ];
        Self { sides, _mounts: mounts, _world: world, _copies: copies }
    }

    /// Prints a row of [`HEADING`]. `check` gets the stdout of each run. A first run on each side warms its caches.
    pub fn compare(&mut self, work: &Work<'_>, check: impl Fn(&str)) {
        for side in &mut self.sides {
            check(&side.run(work.command));
        }
        let mut times = [Vec::new(), Vec::new(), Vec::new()];
        for _ in 0..work.batches {
            for (side, times) in self.sides.iter_mut().zip(&mut times) {
                if let Some(reset) = work.reset {
                    side.run(reset);
                }
                times.extend(timed(work.batch, || check(&side.run(work.command))));
            }
        }
        let [creel, bindfs, unconfined] = times.map(median);
        let ratios = format!("{:.2} | {:.2}", creel.div_duration_f64(bindfs), creel.div_duration_f64(unconfined));
        println!("| {} | {creel:.2?} | {bindfs:.2?} | {unconfined:.2?} | {ratios} |", work.name);
    }
}

fn variables(rust: Option<&Rust>) -> BTreeMap<&'static str, String> {
    let mut variables = BTreeMap::from([("PATH", SYSTEM_PATH.to_string()), ("LANG", "C.UTF-8".to_string())]);
    if let Some(Rust { sysroot, cargo_home }) = rust {
        variables.insert("PATH", format!("{}/bin:{SYSTEM_PATH}", sysroot.display()));
        variables.insert("CARGO_HOME", cargo_home.display().to_string());
    }
    variables
}
