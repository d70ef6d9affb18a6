//! Explains what the kernel refuses a program. creel sees no such attempt, so it goes by the words of the error.

/// Each hint, after the errors that call for it.
const HINTS: [(&[&str], &str); 7] = [
    (
        &["No space left on device", "ENOSPC"],
        "$TMPDIR and /dev/shm together hold only the lower of grants.limits.programs.writeMb and memoryMb",
    ),
    (
        &["Operation not permitted", "EPERM"],
        "a program has no privileges in the sandbox. It can make no namespace or mount, and give no file another owner",
    ),
    (
        &["Read-only file system", "EROFS"],
        "the system's folders, such as /usr and /dev, are read-only in the sandbox. \
         Install into the workspace or $HOME, as a venv does",
    ),
    (
        &[
            "Network is unreachable",
            "ENETUNREACH",
            "Temporary failure in name resolution",
            "EAI_AGAIN",
            "EAI_NONAME",
            "ENOTFOUND",
            "Name or service not known",
            "Could not resolve host",
            "UnknownHostException",
        ],
        "the sandbox has no DNS, and its only way out is the proxy in $HTTPS_PROXY, which carries HTTP and HTTPS alone. \
         Use a client that follows that variable, and for git an https remote",
    ),
    (
        &["Connection refused", "ECONNREFUSED", "Couldn't connect to server", "Could not connect to server"],
        "localhost is the sandbox's own. To reach a server on the machine, an owner gives it a name in network.hosts, and grants that",
    ),
    (
        &["clean filter '", ": smudge filter "],
        "git here lacks the commands of the filters in the owner's global config. An owner can set its `clean` and `smudge` in the repository's own config",
    ),
    (&["Bad system call", "Function not implemented", "ENOSYS"], NO_SUCH_CALL),
];
const NO_SUCH_CALL: &str =
    "the sandbox runs no 32-bit program, and has no memfd_create, io_uring or System V message queues";
/// How a shell reports a process that the filter has killed, with `SIGSYS`.
const KILLED_BY_FILTER: i32 = 128 + libc::SIGSYS;

pub(crate) fn for_exit_code(code: i32) -> Option<&'static str> {
    (code == KILLED_BY_FILTER).then_some(NO_SUCH_CALL)
}

pub(crate) fn for_errors_in(output: &str) -> impl Iterator<Item = &'static str> {
    HINTS.into_iter().filter(|(errors, _)| errors.iter().any(|error| output.contains(error))).map(|(_, hint)| hint)
}
