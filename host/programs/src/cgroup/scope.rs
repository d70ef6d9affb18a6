//! Gets creel a cgroup of its own from the user's systemd. In a terminal, it starts out in one that it shares with the shell.

use std::io::{self, PipeWriter};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::waiting_shell;

const START_SCOPE: &str = "--user --timeout=2 call org.freedesktop.systemd1 /org/freedesktop/systemd1 \
    org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv))";
const PATIENCE: Duration = Duration::from_secs(2);

/// Whether creel may leave the cgroup in `folder`. A service must be able to stop it, and a memory limit must go on holding.
pub(super) fn may_leave(folder: &Path) -> bool {
    let has_limit = |file| std::fs::read_to_string(folder.join(file)).is_ok_and(|limit| limit.trim() != "max");
    folder.extension() == Some("scope".as_ref()) && !["memory.max", "memory.high"].into_iter().any(has_limit)
}

/// Moves creel to a new scope, which systemd removes once it is empty.
///
/// Until the pipe that it returns is closed, a shell stays behind in creel's place. Otherwise a logout would leave the login session
/// empty, and the user's systemd would end, and with it a creel that runs under `nohup`.
pub(super) fn move_to_a_new_one() -> io::Result<PipeWriter> {
    let name = format!("creel-{}.scope", uuid::Uuid::new_v4().simple());
    let shell = waiting_shell::start("read -r _", Path::new("creel"))?;
    let arguments = format!(
        "{START_SCOPE} {name} fail 3 PIDs au 1 {} Delegate b true CollectMode s inactive-or-failed 0",
        std::process::id()
    );
    let asked = Command::new("/usr/bin/busctl").args(arguments.split(' ')).stdin(Stdio::null()).output();
    if !asked.is_ok_and(|asked| asked.status.success()) {
        return Err(io::Error::other("its user's systemd does not answer"));
    }
    // The answer says only that systemd will try.
    let began = Instant::now();
    while !std::fs::read_to_string("/proc/self/cgroup")?.contains(&name) {
        if began.elapsed() > PATIENCE {
            return Err(io::Error::other("its user's systemd has given it no other"));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(shell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn creel_leaves_only_a_scope_that_has_no_memory_limit() {
        let top = tempfile::tempdir().unwrap();
        let may_leave_with = |name: &str, file: &str, limit: &str| {
            let folder = top.path().join(name);
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.join(file), limit).unwrap();
            may_leave(&folder)
        };
        assert!(may_leave_with("session-1.scope", "memory.max", "max\n"));
        assert!(!may_leave_with("a.service", "memory.max", "max\n"));
        assert!(!may_leave_with("b.scope", "memory.max", "1000000\n"));
        assert!(!may_leave_with("c.scope", "memory.high", "1000000\n"));
    }
}
