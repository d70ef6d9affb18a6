//! The system-wide config of a program's git.

use creel_core::path::{GuestPath, WORKSPACE};
use creel_grants::Permit;

use crate::environment::{GIT_CONFIG, search_path};
use crate::search::find;

/// The compartment's `/etc/gitconfig`.
///
/// - `checkStat`: inode numbers in the view differ from the host's, and git must not take that for a change. `git_replaced` in the
///   sandbox crate makes up for what git then misses. The tmpfs is not in the view, so it keeps the full check.
/// - `createObject`: git would otherwise make hard links, which the view turns into copies.
/// - `defaultRefFormat`: a reftable would be refused.
/// - `unpackLimit`: unpacking would store a tree before the `.lfsconfig` that it names.
/// - `writeReverseIndex`, `writeBitmaps`, `writeCommitGraph`: those caches would be refused. The receiving git of a
///   local push does not get the variables that also say so.
/// - `autoDetach`: a detached git would be killed with the call, and leave its lock files behind.
const GIT_SETTINGS: &str = "\
[core]
\tcheckStat = minimal
\tcreateObject = rename
[init]
\tdefaultRefFormat = files
[transfer]
\tunpackLimit = 1
[pack]
\twriteReverseIndex = false
[repack]
\twriteBitmaps = false
[gc]
\twriteCommitGraph = false
\tautoDetach = false
[maintenance]
\tautoDetach = false
[user]
\tname = agent
\temail = agent@creel.invalid
[includeIf \"gitdir:/run/creel/tmp/\"]
\tpath = gitconfig-tmpfs
[includeIf \"gitdir:/dev/shm/\"]
\tpath = gitconfig-tmpfs
";

/// As `git lfs install` puts in the owner's own config. Without it, a commit would store a large file in place of its pointer.
/// The filter installs its hooks whenever it runs, which would be refused. So it is given a folder for them that no git looks in.
const LFS_SETTINGS: &str = "\
[filter \"lfs\"]
\tclean = git-lfs clean -- %f
\tsmudge = git-lfs smudge -- %f
\tprocess = git -c core.hooksPath=/run/creel/tmp/.lfs-hooks lfs filter-process
\trequired = true
";

/// Each file by its path, with its content.
pub(crate) fn files(permit: &Permit) -> [(&'static str, String); 2] {
    let has_lfs = find(permit, "git-lfs", &GuestPath::new(WORKSPACE), search_path(permit)).is_ok();
    [
        (GIT_CONFIG, [GIT_SETTINGS, if has_lfs { LFS_SETTINGS } else { "" }, &required_filters(permit)].concat()),
        ("/etc/gitconfig-tmpfs", "[core]\n\tcheckStat = default\n".into()),
    ]
}

/// A program's git does not get the owner's config. Without these it would store a file unfiltered, where the owner's would fail.
fn required_filters(permit: &Permit) -> String {
    let names = permit.filters_that_the_user_requires().into_iter().filter(|name| name != "lfs");
    // A checkout takes no notice of `required` unless there is a command to fail.
    let section = |name: String| {
        format!(
            "[filter \"{}\"]\n\trequired = true\n\tsmudge = false\n",
            name.replace('\\', r"\\").replace('"', "\\\"")
        )
    };
    names.map(section).collect()
}
