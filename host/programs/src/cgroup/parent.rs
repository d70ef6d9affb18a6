//! Finds the cgroup below which creel may make others. If it can, it takes the one that it was started in, so that its programs stay
//! under that one's limits.

use std::io::{self, PipeWriter};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::fs::Access;

use super::scope;
use crate::census::is_creel_or_its_descendant;
use crate::waiting_shell;

const V1_ROOT: &str = "/sys/fs/cgroup/memory";
const V2_ROOT: &str = "/sys/fs/cgroup";
const CONTROLLERS_OF_CHILDREN: &str = "cgroup.subtree_control";

/// The kernel has two interfaces, whose files differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Version {
    V1,
    V2,
}

pub(crate) struct Parent {
    pub(super) version: Version,
    /// Each child's path is this and a number. No other creel process has the same.
    prefix: PathBuf,
    children: AtomicU64,
    /// The cleaner acts when this is closed, which is when creel ends.
    _cleaner: PipeWriter,
    /// See [`scope::move_to_a_new_one`].
    _shell_in_old_scope: Option<PipeWriter>,
}

impl Parent {
    /// The first call prepares creel's cgroup, and starts the cleaner. The error says why creel may make no memory cgroup.
    pub fn get_or_claim() -> Result<&'static Self, &'static io::Error> {
        static PARENT: OnceLock<io::Result<Parent>> = OnceLock::new();
        PARENT.get_or_init(Self::claim).as_ref()
    }

    /// In a unit that lacks `Delegate=`, systemd switches the children's counting off whenever it is reloaded.
    pub(super) fn keep_counting(&self) -> io::Result<()> {
        match self.version {
            Version::V1 => Ok(()),
            Version::V2 => std::fs::write(self.prefix.with_file_name(CONTROLLERS_OF_CHILDREN), "+memory"),
        }
    }

    /// Makes a cgroup, and returns its folder.
    pub(super) fn new_child(&self) -> io::Result<PathBuf> {
        let folder = self.prefix.with_added_extension(self.children.fetch_add(1, Relaxed).to_string());
        std::fs::create_dir(&folder).map(|()| folder)
    }

    fn claim() -> io::Result<Self> {
        let (version, folder) = current_cgroup()?;
        match Self::claim_folder(version, &folder) {
            Err(cause) if version == Version::V2 && scope::may_leave(&folder) => {
                let shell =
                    scope::move_to_a_new_one().map_err(|why| io::Error::other(format!("{cause}, and {why}")))?;
                Ok(Self { _shell_in_old_scope: Some(shell), ..Self::claim_folder(version, &current_cgroup()?.1)? })
            }
            claimed => claimed,
        }
    }

    fn claim_folder(version: Version, folder: &Path) -> io::Result<Self> {
        rustix::fs::access(folder, Access::WRITE_OK)
            .map_err(|_| io::Error::other("creel may not write to its cgroup"))?;
        let members = members_with_creel(folder)?;
        if version == Version::V2 {
            let_children_have_limits(folder, &members)?;
        }
        let prefix = folder.join(format!("creel-{}", uuid::Uuid::new_v4().simple()));
        let _cleaner = waiting_shell::start(include_str!("cleaner.sh"), &prefix)?;
        Ok(Self { version, prefix, children: AtomicU64::new(0), _cleaner, _shell_in_old_scope: None })
    }
}

/// Fails if creel is not among them. In a container, the path may be that of another cgroup.
pub(super) fn members_with_creel(folder: &Path) -> io::Result<Vec<u32>> {
    let members: Vec<u32> = words_in(folder, "cgroup.procs")?.iter().flat_map(|pid| pid.parse()).collect();
    if members.contains(&std::process::id()) {
        Ok(members)
    } else {
        Err(io::Error::other("creel cannot find its own cgroup"))
    }
}

pub(super) fn current_cgroup() -> io::Result<(Version, PathBuf)> {
    own_cgroup(&std::fs::read_to_string("/proc/self/cgroup")?)
        .ok_or_else(|| io::Error::other("creel is in no memory cgroup"))
}

/// `table` is `/proc/self/cgroup`. If the memory controller has a line of version 1 there, version 2 cannot use it.
fn own_cgroup(table: &str) -> Option<(Version, PathBuf)> {
    let path_after =
        |controllers: &str| table.lines().find_map(|line| line.split_once(':')?.1.strip_prefix(controllers));
    let v1 = path_after("memory:/").map(|path| (Version::V1, Path::new(V1_ROOT).join(path)));
    v1.or_else(|| Some((Version::V2, Path::new(V2_ROOT).join(path_after(":/")?))))
}

/// In version 2, a cgroup whose children have limits may hold no process itself. So creel moves its own one level down.
fn let_children_have_limits(folder: &Path, members: &[u32]) -> io::Result<()> {
    if !words_in(folder, "cgroup.controllers")?.iter().any(|name| name == "memory") {
        return Err(io::Error::other("creel's cgroup has no memory controller"));
    }
    if !members.iter().all(|pid| is_creel_or_its_descendant(*pid)) {
        return Err(io::Error::other("creel shares its cgroup with other programs"));
    }
    let host = folder.join("host");
    std::fs::create_dir_all(&host)?;
    for pid in members {
        // It may have ended. If it is still there, the last step fails.
        let _ = std::fs::write(host.join("cgroup.procs"), pid.to_string());
    }
    std::fs::write(folder.join(CONTROLLERS_OF_CHILDREN), "+memory")
}

fn words_in(folder: &Path, file: &str) -> io::Result<Vec<String>> {
    Ok(std::fs::read_to_string(folder.join(file))?.split_whitespace().map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hierarchy_that_has_the_memory_controller_is_chosen() {
        assert_eq!(own_cgroup("0::/a.slice/b:c\n"), Some((Version::V2, "/sys/fs/cgroup/a.slice/b:c".into())));
        assert_eq!(
            own_cgroup("8:pids:/b\n4:memory:/a\n0::/c\n"),
            Some((Version::V1, "/sys/fs/cgroup/memory/a".into()))
        );
        assert_eq!(own_cgroup("8:pids:/b\n"), None);
    }
}
