//! Whether this machine can confine a program.

use std::io::{self, Read};

use crate::launch::{Plan, spawn};
use crate::namespaces::{Namespaces, Unavailable};
use crate::overlays::Overlays;

/// Checks the machine by creating a trial compartment's namespaces and mounts. Blocks for some milliseconds.
pub fn check_machine() -> Result<(), Unavailable> {
    let namespaces = Namespaces::create()?;
    if let Some(complaint) = run_shell(&namespaces).map_err(Unavailable::NoSetup)? {
        return Err(Unavailable::from_bubblewrap(&complaint));
    }
    namespaces.mount_and_listen(0).map(drop)
}

/// Returns what bubblewrap printed, if it failed.
fn run_shell(namespaces: &Namespaces) -> io::Result<Option<Vec<u8>>> {
    let plan = Plan {
        options: ["--ro-bind", "/", "/", "--proc", "/proc"].map(Into::into).into(),
        command: ["/bin/sh", "-c", ":"].map(Into::into).into(),
        max_threads: 1024,
        cgroup: None,
        overlays: Overlays::default(),
    };
    let (mut printed, output) = io::pipe()?;
    let stdio = [std::fs::File::open("/dev/null")?.into(), output.try_clone()?.into(), output.into()];
    let (child, _report) = spawn(namespaces, &plan, stdio)?;
    let mut complaint = Vec::new();
    printed.read_to_end(&mut complaint)?;
    Ok((!child.wait()).then_some(complaint))
}
