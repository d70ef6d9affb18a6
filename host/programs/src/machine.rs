//! Whether this machine can confine a program.

use std::process::Stdio;

use creel_core::text;

use crate::launch::{Plan, spawn};
use crate::namespaces::{Namespaces, Unavailable};

/// Takes each step that a compartment needs, and leaves nothing behind. It blocks for some milliseconds.
pub fn check_machine() -> Result<(), Unavailable> {
    let namespaces = Namespaces::create()?;
    let plan = Plan {
        options: ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"].map(Into::into).into(),
        command: ["/bin/sh", "-c", ":"].map(Into::into).into(),
        max_threads: 1024,
    };
    let (child, _status) =
        spawn(&namespaces, &plan, [Stdio::null(), Stdio::null(), Stdio::piped()]).map_err(Unavailable::NoSetup)?;
    let ended = child.wait_with_output().map_err(Unavailable::NoSetup)?;
    if !ended.status.success() {
        return Err(Unavailable::NoNamespaces(text::one_line(String::from_utf8_lossy(&ended.stderr).trim()).into()));
    }
    namespaces.furnish(0).map(drop)
}
