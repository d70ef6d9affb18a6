//! The seccomp filter for every program. Namespaces do most of the confining; the filter closes what they leave open.

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_int, c_long};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
const ARCHITECTURE: u32 = 0xc000_00f3;
/// Call numbers from here up belong to the x32 ABI, which would get past every rule below.
const X32_CALLS: u32 = 0x4000_0000;

/// Offsets in the kernel's `seccomp_data`. An argument's offset points at its low 32 bits on a little-endian processor.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const fn argument(index: u32) -> u32 {
    16 + 8 * index
}

/// Calls that fail with `EPERM`. The user's keyrings and the kernel's log belong to no namespace, and the other calls
/// expose much kernel code that no build needs.
const REFUSED: [c_long; 10] = [
    libc::SYS_pidfd_getfd,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_syslog,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_setns,
    libc::SYS_open_by_handle_at,
];

/// Calls that fail with `ENOSYS`, so that programs fall back to older ones.
const MISSING: [c_long; 8] = [
    // A filter cannot see what these are asked to do.
    libc::SYS_clone3,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // These hold memory that belongs to no process, and so would not be counted.
    libc::SYS_memfd_create,
    libc::SYS_memfd_secret,
    libc::SYS_msgget,
    libc::SYS_vmsplice,
];

/// The size limit of a System V shared memory segment. Such memory is not counted, but PostgreSQL needs a few bytes.
const MAX_SEGMENT_BYTES: u32 = 4 << 10;
/// The size limit of a set of System V semaphores, which are not counted either. PostgreSQL's sets have 17 to 20.
const MAX_SEMAPHORES: u32 = 24;

#[derive(Clone, Copy)]
struct Instruction {
    code: u32,
    /// How many instructions a test skips if it holds, and if it does not.
    skips: [u8; 2],
    value: u32,
}

/// The filter, as the classic BPF program that bubblewrap loads.
pub(crate) fn filter() -> Vec<u8> {
    let kill = answer(libc::SECCOMP_RET_KILL_PROCESS);
    let mut program = vec![load(ARCH), test(BPF_JEQ, ARCHITECTURE, [1, 0]), kill, load(NUMBER)];
    program.extend(when(BPF_JGE, X32_CALLS, &[kill]));
    let mut add = |call: c_long, body: &[Instruction]| program.extend(when(BPF_JEQ, call as u32, body));
    for call in REFUSED {
        add(call, &[fail(libc::EPERM)]);
    }
    for call in MISSING {
        add(call, &[fail(libc::ENOSYS)]);
    }
    // In a user namespace of its own, a program would have capabilities again.
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        add(call, &fail_if(argument(0), BPF_JSET, &[libc::CLONE_NEWUSER as u32]));
    }
    // These ioctls inject input into a terminal.
    add(libc::SYS_ioctl, &fail_if(argument(1), BPF_JEQ, &[libc::TIOCSTI as u32, libc::TIOCLINUX as u32]));
    // Pid 1 is bubblewrap's, and its death ends all the others when creel dies, so no program may take control of it.
    for (call, pid) in [(libc::SYS_ptrace, 1), (libc::SYS_process_vm_writev, 0)] {
        add(call, &fail_if(argument(pid), BPF_JEQ, &[1]));
    }
    add(libc::SYS_setrlimit, &keep_core_limit(0, 1, &[fail(0)]));
    // A filter cannot fill in the old limit, so a call that asks for it as well must fail.
    let pretend = [unless_null(3, &[fail(libc::EPERM)]), vec![fail(0)]].concat();
    add(libc::SYS_prlimit64, &keep_core_limit(1, 2, &pretend));
    let mut large_segment = vec![load(argument(1) + 4)];
    large_segment.extend(when(BPF_JGE, 1, &[fail(libc::EPERM)]));
    large_segment.extend(fail_if(argument(1), BPF_JGE, &[MAX_SEGMENT_BYTES]));
    add(libc::SYS_shmget, &large_segment);
    add(libc::SYS_semget, &fail_if(argument(1), BPF_JGE, &[MAX_SEMAPHORES]));
    for call in [libc::SYS_socket, libc::SYS_socketpair] {
        add(call, &only_local_sockets());
    }
    program.push(allow());
    program.into_iter().flat_map(encode).collect()
}

/// Runs `instead` in place of a call that sets `RLIMIT_CORE`, since a limit of 0 would hand dumps to the host's crash
/// handler again. Programs insist that such a call succeeds. `resource` and `new_limit` are argument positions.
fn keep_core_limit(resource: u32, new_limit: u32, instead: &[Instruction]) -> Vec<Instruction> {
    let of_cores = when(BPF_JEQ, libc::RLIMIT_CORE as _, &unless_null(new_limit, instead));
    [vec![load(argument(resource))], of_cores, vec![allow()]].concat()
}

/// Runs `body`, which must end in an answer, if the argument at `index` is a pointer to something.
fn unless_null(index: u32, body: &[Instruction]) -> Vec<Instruction> {
    [0, 4].into_iter().flat_map(|half| [vec![load(argument(index) + half)], when(BPF_JGE, 1, body)].concat()).collect()
}

/// Allows only the socket families that a network namespace contains. `AF_VSOCK`, for one, reaches a VM's host.
fn only_local_sockets() -> Vec<Instruction> {
    let mut body = vec![load(argument(0))];
    for family in [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6] {
        body.extend(when(BPF_JEQ, family as u32, &[allow()]));
    }
    // The C library needs `NETLINK_ROUTE` to list the network interfaces.
    let mut netlink = vec![load(argument(2))];
    netlink.extend(when(BPF_JEQ, libc::NETLINK_ROUTE as u32, &[allow()]));
    body.extend(when(BPF_JEQ, libc::AF_NETLINK as u32, &netlink));
    body.push(fail(libc::EAFNOSUPPORT));
    body
}

/// Fails the call if the word at `offset` passes the test with any of `values`, and allows it otherwise.
fn fail_if(offset: u32, comparison: u32, values: &[u32]) -> Vec<Instruction> {
    let mut body = vec![load(offset)];
    for value in values {
        body.extend(when(comparison, *value, &[fail(libc::EPERM)]));
    }
    body.push(allow());
    body
}

/// Runs `body` only if the loaded word passes the test.
fn when(comparison: u32, value: u32, body: &[Instruction]) -> Vec<Instruction> {
    [&[test(comparison, value, [0, body.len() as u8])], body].concat()
}

fn load(offset: u32) -> Instruction {
    Instruction { code: BPF_LD | BPF_W | BPF_ABS, skips: [0, 0], value: offset }
}

fn test(comparison: u32, value: u32, skips: [u8; 2]) -> Instruction {
    Instruction { code: BPF_JMP | comparison | BPF_K, skips, value }
}

fn answer(action: u32) -> Instruction {
    Instruction { code: BPF_RET | BPF_K, skips: [0, 0], value: action }
}

fn allow() -> Instruction {
    answer(libc::SECCOMP_RET_ALLOW)
}

fn fail(errno: c_int) -> Instruction {
    answer(libc::SECCOMP_RET_ERRNO | errno as u32)
}

fn encode(Instruction { code, skips, value }: Instruction) -> Vec<u8> {
    [&(code as u16).to_ne_bytes()[..], &skips, &value.to_ne_bytes()].concat()
}
