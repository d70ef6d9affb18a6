//! What confinement costs a native program. creel's times are whole calls of `exec` through `creel mcp`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::mcp::Mcp;
use crate::probe::{COMPARISON, bubblewrap, compare, output, timed};
use crate::sides::{HEADING, Rust, Sides, Work};
use crate::support::*;

const FILES: usize = 5000;

/// Starting a program in a session that has run one.
pub fn start() {
    println!("{COMPARISON}");
    // By its name alone, `true` would be a shell's own command, and start nothing.
    for (name, programs) in [("`true`, from a list of programs", "/usr/bin/true"), ("`true`, through bash", "*")] {
        let world = World::new().defaults(json!({ "grants": { "programs": [programs], "hide": ["**/.env"] } }));
        let (mut mcp, mut bare) = (Mcp::start(&world), bubblewrap(&world.path("ws")));
        bare.arg("/usr/bin/true");
        mcp.exec("/usr/bin/true");
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..10 {
            times[0].extend(timed(30, || drop(mcp.exec("/usr/bin/true"))));
            times[1].extend(timed(30, || drop(output(&mut bare))));
        }
        compare(name, "bare bubblewrap", times);
    }
}

/// Commits files of 2 to 18 KB, ten to a folder. Then it changes one, and adds one.
fn plant_repository(root: &Path) {
    let mut random = fastrand::Rng::with_seed(1);
    // git reads a file again if it is as new as the index.
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    for number in 0..FILES {
        let path = root.join(format!("part{}/module{}/file{number}.rs", number / 200, number / 10));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let lines =
            (0..random.usize(50..450)).map(|line| format!("fn item_{line}() -> u32 {{ {} }}\n", random.u32(..)));
        let mut file = File::create(path).unwrap();
        file.write_all(lines.collect::<String>().as_bytes()).unwrap();
        file.set_modified(yesterday).unwrap();
    }
    let commit = "git init -q && git add . && git -c user.name=A -c user.email=a@b -c gc.auto=0 commit -qm Begin";
    let change = "git repack -adq && echo 'fn needle() {}' >> part0/module0/file0.rs && touch new.rs";
    let mut bash = Command::new("/usr/bin/bash");
    output(bash.args(["--norc", "-c", &format!("{commit} && {change}")]).current_dir(root).env_clear());
}

/// Commands that look at every file, repeated.
pub fn repository() {
    let project = tempfile::tempdir().unwrap();
    plant_repository(project.path());
    let mut sides = Sides::of(project.path(), None);
    println!("{HEADING}");
    for (name, command, expected) in [
        ("`git status` in 5,000 files", "git status --short", " M part0/module0/file0.rs\n?? new.rs\n"),
        ("`rg` in 5,000 files", "rg --count needle .", "./part0/module0/file0.rs:1\n"),
    ] {
        let work = Work { name, command, reset: None, batches: 6, batch: 5 };
        sides.compare(&work, |printed| assert_eq!(printed, expected));
    }
}

/// The folder that `variable` names, and its name.
fn project(variable: &str) -> Option<(PathBuf, String)> {
    let Some(folder) = std::env::var_os(variable) else {
        eprintln!("Skipped: set {variable} to the folder of a project whose dependencies are fetched.");
        return None;
    };
    let folder = Path::new(&folder).canonicalize().unwrap_or_else(|error| panic!("{variable}: {error}"));
    let name = folder.file_name().unwrap().to_string_lossy().into_owned();
    Some((folder, name))
}

/// The test suites of outside projects. A suite that fails ends the benchmark.
pub fn suites() {
    println!("{HEADING}");
    for (variable, runner, command) in [
        ("CREEL_BENCH_PYTEST", "pytest", "PYTHONPATH=src python3 -m pytest -q"),
        // The flag skips `pretest` and `posttest`, where projects lint and ask the registry for advisories.
        ("CREEL_BENCH_NPM", "npm test", "NPM_CONFIG_UPDATE_NOTIFIER=false npm test --ignore-scripts"),
    ] {
        let Some((folder, name)) = project(variable) else { continue };
        let work = Work { name: &format!("`{runner}` in {name}"), command, reset: None, batches: 21, batch: 1 };
        Sides::of(&folder, None).compare(&work, |printed| holds(printed, &["pass"]));
    }
}

/// A clean build of an outside crate, with its dependencies.
pub fn build() {
    let Some((folder, name)) = project("CREEL_BENCH_CARGO") else { return };
    let rust = Rust {
        sysroot: output(Command::new("rustc").args(["--print", "sysroot"])).trim().into(),
        cargo_home: std::env::var_os("CARGO_HOME").map_or(std::env::home_dir().unwrap().join(".cargo"), PathBuf::from),
    };
    let work = Work {
        name: &format!("A clean `cargo build` of {name}"),
        command: "cargo build --offline 2>&1",
        reset: Some("rm -r target"),
        batches: 7,
        batch: 1,
    };
    println!("{HEADING}");
    Sides::of(&folder, Some(&rust)).compare(&work, |printed| holds(printed, &["Finished"]));
}
