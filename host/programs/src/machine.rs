//! Whether this machine can confine a program.

use std::io::{self, Read};

use crate::cgroup::Parent;
use crate::launch::{Plan, spawn};
use crate::namespaces::{Namespaces, Unavailable};

/// Checks the machine by creating a trial compartment's namespaces and mounts. Blocks for some milliseconds.
///
/// Returns a warning, if programs are confined less well here than they could be.
pub fn check_machine() -> Result<Option<String>, Unavailable> {
    let namespaces = Namespaces::create()?;
    if let Some(complaint) = run_shell(&namespaces).map_err(Unavailable::NoSetup)? {
        return Err(Unavailable::from_bubblewrap(&complaint));
    }
    namespaces.mount_and_listen(0)?;
    Ok(Parent::get_or_claim().err().map(lack_of_cgroup))
}

fn lack_of_cgroup(cause: &io::Error) -> String {
    format!(
        "programs' memory is counted only roughly here, because {cause}. For an exact count, start creel from a login session of \
         systemd, or with `creel service install`"
    )
}

/// Returns what bubblewrap printed, if it failed.
fn run_shell(namespaces: &Namespaces) -> io::Result<Option<Vec<u8>>> {
    let plan = Plan {
        options: ["--ro-bind", "/", "/", "--proc", "/proc"].map(Into::into).into(),
        command: ["/bin/sh", "-c", ":"].map(Into::into).into(),
        max_threads: 1024,
        cgroup: None,
        mount_namespace: None,
        deadline: None,
    };
    let (mut printed, output) = io::pipe()?;
    let stdio = [std::fs::File::open("/dev/null")?.into(), output.try_clone()?.into(), output.into()];
    let (child, _report) = spawn(namespaces, &plan, stdio)?;
    let mut complaint = Vec::new();
    printed.read_to_end(&mut complaint)?;
    Ok((!child.wait()).then_some(complaint))
}
