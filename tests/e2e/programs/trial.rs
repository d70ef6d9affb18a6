//! Runs programs in one creel process, and checks that nothing outlasts them.

use super::{Outcome, Session, processes_with, unique_word};
use crate::support::*;

/// One creel process, and the word by which its programs are found.
pub struct Trial {
    pub world: World,
    pub session: Session,
    pub word: String,
}

impl Trial {
    pub fn under(limits: Value) -> Self {
        Self::in_world(World::new(), limits)
    }

    pub fn in_world(mut world: World, limits: Value) -> Self {
        std::fs::create_dir(world.path("tmp")).unwrap();
        world.env.push(("TMPDIR", world.host("tmp")));
        let world = world.programs(&["*"]).defaults(json!({ "grants": { "limits": { "programs": limits } } }));
        Self { session: world.session(&[]), world, word: unique_word() }
    }

    /// Runs `script`, with the word for `WORD`. No process or mount may outlast it, and the next call must work.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> Outcome {
        let outcome = self.session.exec(&script.replace("WORD", &self.word));
        assert_eq!(processes_with(&self.word), [], "{script}");
        assert_no_mount(&self.world);
        assert_eq!(self.session.exec("/bin/echo next").ok(), "next\n", "after {script}");
        outcome
    }

    /// As [`Self::run`], for a script that the limit `key` must end.
    #[track_caller]
    pub fn meets(&mut self, key: &str, script: &str) {
        let outcome = self.run(&format!("{script} && echo went-''on"));
        let names_limit = outcome.text.contains(&format!("grants.limits.programs.{key}"));
        assert!(outcome.is_error && names_limit && !outcome.text.contains("went-on"), "{script}\n{outcome:#?}");
    }

    #[track_caller]
    pub fn end(mut self) {
        let started = descendants(self.session.creel.child().id());
        self.session.end();
        eventually(|| !started.iter().any(is_alive));
        assert_no_file(&self.world);
    }
}

/// A command that runs `code`, which may not hold a single quote.
pub fn python(code: &str) -> String {
    format!("python3 -ISc 'import ctypes, mmap, os, socket, time\nmegabyte = b\"x\" * 2**20\n{code}' WORD")
}

#[track_caller]
pub fn assert_no_mount(world: &World) {
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap();
    let is_creels =
        |line: &&str| line.contains(&world.host("")) || (line.contains(" - fuse") && line.contains("creel"));
    assert_eq!(mounts.lines().find(is_creels), None);
}

#[track_caller]
pub fn assert_no_file(world: &World) {
    for folder in ["ws", "tmp", "home/scratch"] {
        let left: Vec<_> = world.snapshot(folder).into_keys().skip(1).collect();
        assert!(left.is_empty(), "{left:#?}");
    }
}

pub fn descendants(id: u32) -> Vec<u32> {
    let parent_of = |child: u32| {
        let status = std::fs::read_to_string(format!("/proc/{child}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse::<u32>().ok()
    };
    let descends = |process: &u32| std::iter::successors(parent_of(*process), |up| parent_of(*up)).any(|up| up == id);
    processes_with("").into_iter().map(|(process, _)| process).filter(descends).collect()
}

/// A process that has ended, and only waits to be reaped, has no command line.
pub fn is_alive(id: &u32) -> bool {
    std::fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty())
}
