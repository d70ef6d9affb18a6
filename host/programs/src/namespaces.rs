//! A compartment's user, mount and network namespaces. They last as long as creel holds their handles.
//!
//! Bubblewrap makes them, since some systems let only that program do so. A child of creel then joins them, to mount
//! what the programs will see and to open the proxy's port.

use std::ffi::{CStr, CString};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use creel_core::path::SYSTEM_FOLDERS;
use creel_core::text;
use creel_sandbox::fs::runs_as_root;
use rustix::fs::{Gid, Mode, OFlags, Uid};
use rustix::mount::{MountFlags, mount, mount_bind, mount_bind_recursive, mount_remount};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::thread::move_into_link_name_space;

use crate::child;
use crate::environment::TMPDIR;

/// Where the view is mounted in the compartment's mount namespace. Each program gets it as `/`.
pub(crate) const VIEW: &str = "/view";
/// The view again, without the system folders that are bound over it.
pub(crate) const BARE_VIEW: &str = "/bare-view";
pub(crate) const EMPTY: &str = "/empty";
const MEMORY: &str = "/memory";
/// `Tmpfs` tells by the time of access which files a program has read.
const MEMORY_FLAGS: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::STRICTATIME);
const SHARED_TMP: &str = "/memory/tmp";
const SHARED_MEMORY: &str = "/memory/shm";

/// Where bubblewrap may be installed. `/usr/bin` is first, because Ubuntu's AppArmor profile covers only that copy.
const BUBBLEWRAP_FOLDERS: [&str; 3] = ["/usr/bin", "/bin", "/usr/local/bin"];
/// Few servers choose this port, and it lies below those that the kernel hands out.
const PROXY_PORT: u16 = 31_280;
/// The host id that programs run as when creel is root. As root they would own the machine's devices and `/proc`.
/// Distributions leave this id unassigned.
pub(crate) const STAND_IN_FOR_ROOT: u32 = 65_533;
/// The tmpfs gets one inode for this many bytes of its size, so that empty files meet a limit too.
const BYTES_PER_INODE: u64 = 4096;

/// Why this machine cannot confine a program.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error(
        "bubblewrap is not in /usr/bin or /usr/local/bin, or that folder is not on creel's PATH. On Debian or Ubuntu, run: sudo apt-get install bubblewrap"
    )]
    NoBubblewrap,
    #[error(
        "/dev/fuse cannot be opened: {0}. Run `sudo modprobe fuse` and `sudo chmod 666 /dev/fuse`; in Docker, add `--device /dev/fuse`"
    )]
    NoFuse(io::Error),
    #[error(
        "bubblewrap cannot make its namespaces: {0}. Allow unprivileged user namespaces; docs/programs.md says how on Ubuntu and in Docker"
    )]
    NoNamespaces(String),
    #[error(
        "creel cannot set the namespaces up: {0}. It needs Linux 5.14 or later; in a container, run it as an ordinary user (docs/programs.md)"
    )]
    NoSetup(io::Error),
}

impl Unavailable {
    pub(crate) fn from_bubblewrap(stderr: &[u8]) -> Self {
        Self::NoNamespaces(text::one_line(String::from_utf8_lossy(stderr).trim()).into())
    }
}

pub(crate) struct Namespaces {
    bubblewrap: PathBuf,
    user: OwnedFd,
    mounts: OwnedFd,
    network: OwnedFd,
    is_root: bool,
}

/// The descriptors, opened inside the namespaces, through which creel serves a compartment.
pub(crate) struct Handles {
    pub fuse: OwnedFd,
    pub proxy: TcpListener,
    /// The tmpfs that holds `TMPDIR` and `/dev/shm`.
    pub memory: OwnedFd,
}

impl Namespaces {
    pub fn create() -> Result<Self, Unavailable> {
        let bubblewrap = find_bubblewrap().ok_or(Unavailable::NoBubblewrap)?;
        let is_root = runs_as_root();
        let no_namespaces = |error: io::Error| Unavailable::NoNamespaces(error.to_string());
        let mut holder = holder_command(&bubblewrap, is_root).spawn().map_err(no_namespaces)?;
        let mut pid = String::new();
        if let Some(output) = holder.stdout.take() {
            let _ = BufReader::new(output).read_line(&mut pid);
        }
        let open = |kind: &str| std::fs::File::open(format!("/proc/{}/ns/{kind}", pid.trim())).map(OwnedFd::from);
        let open_all =
            || Ok(Self { bubblewrap, user: open("user")?, mounts: open("mnt")?, network: open("net")?, is_root });
        let opened = pid.trim().parse::<u32>().is_ok().then(open_all);
        // Waiting closes the holder's stdin, which makes it exit.
        let ended = holder.wait_with_output().map_err(no_namespaces)?;
        opened.ok_or_else(|| Unavailable::from_bubblewrap(&ended.stderr))?.map_err(Unavailable::NoSetup)
    }

    pub fn bubblewrap(&self) -> &Path {
        &self.bubblewrap
    }

    /// Mounts the view, and a tmpfs of `memory_bytes`, and opens the proxy's port.
    #[allow(unsafe_code)]
    pub fn mount_and_listen(&self, memory_bytes: u64) -> Result<Handles, Unavailable> {
        // Open `/dev/fuse` here only to report its absence clearly. The child must open it again in the user namespace.
        open_fuse().map_err(Unavailable::NoFuse)?;
        let memory_options = format!("{},mode=700\0", size_options(memory_bytes));
        let mount_and_listen = || {
            self.enter_user_namespace()?;
            let fuse = open_fuse()?;
            self.enter_the_rest(&self.mounts)?;
            // This fails where a container has `/proc/sys` read-only. Ports below 1024 then stay closed.
            let _ = open_low_ports();
            mount_view(&fuse)?;
            Ok(Handles { fuse, memory: mount_memory(as_c_text(memory_options.as_bytes())?)?, proxy: listen()?.into() })
        };
        // SAFETY: the closure makes only system calls.
        unsafe { child::run(mount_and_listen) }.map_err(Unavailable::NoSetup)
    }

    #[allow(unsafe_code)]
    pub fn resize_tmpfs(&self, bytes: u64) -> io::Result<()> {
        let options = CString::new(size_options(bytes))?;
        let remount = || {
            self.enter()?;
            Ok(mount_remount(MEMORY, MEMORY_FLAGS, &*options)?)
        };
        // SAFETY: the closure makes only system calls.
        unsafe { child::run(remount) }
    }

    /// Binds `/dev` and `TMPDIR` into the view. The FUSE server must already be running.
    #[allow(unsafe_code)]
    pub fn complete_view(&self) -> Result<(), Unavailable> {
        let [devices, tmpdir] = ["/dev", TMPDIR].map(|path| format!("{VIEW}{path}"));
        let bind_all = || {
            self.enter()?;
            mount_bind(VIEW, BARE_VIEW)?;
            mount_bind_recursive("/dev", &devices)?;
            Ok(mount_bind_recursive(SHARED_TMP, &tmpdir)?)
        };
        // SAFETY: the closure makes only system calls.
        unsafe { child::run(bind_all) }.map_err(Unavailable::NoSetup)
    }

    /// Moves the calling child into the namespaces. It makes only system calls.
    pub fn enter(&self) -> io::Result<()> {
        self.enter_with(None)
    }

    /// As [`Self::enter`], into a copy of the mount namespace if one is given.
    pub fn enter_with(&self, mounts: Option<&OwnedFd>) -> io::Result<()> {
        self.enter_user_namespace()?;
        self.enter_the_rest(mounts.unwrap_or(&self.mounts))
    }

    fn enter_user_namespace(&self) -> io::Result<()> {
        if self.is_root {
            rustix::thread::set_thread_groups(&[])?;
        }
        Ok(move_into_link_name_space(self.user.as_fd(), None)?)
    }

    fn enter_the_rest(&self, mounts: &OwnedFd) -> io::Result<()> {
        move_into_link_name_space(mounts.as_fd(), None)?;
        move_into_link_name_space(self.network.as_fd(), None)?;
        // The namespace has one id, 0, which on the host is creel's user or root's stand-in.
        rustix::thread::set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT)?;
        Ok(rustix::thread::set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT)?)
    }
}

/// Those that this machine has, and that are no links.
pub(crate) fn real_system_folders() -> impl Iterator<Item = &'static str> {
    SYSTEM_FOLDERS.into_iter().filter(|folder| std::fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir()))
}

/// Looks for bubblewrap only in `BUBBLEWRAP_FOLDERS`. Bubblewrap runs unconfined, and an agent may be able to write to
/// another folder on creel's `PATH`, such as a venv's.
fn find_bubblewrap() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or("/usr/bin".into());
    let is_on_path = |folder: &&Path| std::env::split_paths(&path).any(|entry| entry == *folder);
    let is_executable =
        |file: &PathBuf| file.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0);
    let folders = BUBBLEWRAP_FOLDERS.map(Path::new).into_iter().filter(is_on_path);
    folders.map(|folder| folder.join("bwrap")).find(is_executable)?.canonicalize().ok()
}

/// The command for the holder: a shell that keeps new namespaces alive until creel has opened them. It prints its pid
/// and waits for its stdin to close, so it ends with creel. The namespaces get only those host files that bubblewrap needs to start programs.
fn holder_command(bubblewrap: &Path, is_root: bool) -> Command {
    let mut command = Command::new(bubblewrap);
    command.args(["--unshare-user", "--unshare-net", "--uid", "0", "--gid", "0"]);
    for folder in SYSTEM_FOLDERS {
        match std::fs::read_link(folder) {
            Ok(target) => command.arg("--symlink").arg(target).arg(folder),
            Err(_) => command.args(["--ro-bind-try", folder, folder]),
        };
    }
    // A writable `/dev` would be a tmpfs with no limit.
    command.args(["--bind", "/proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"]);
    command.args(["/tmp", VIEW, BARE_VIEW, EMPTY, MEMORY].into_iter().flat_map(|folder| ["--dir", folder]));
    command.args(["/bin/sh", "-c", "echo $$; read -r _"]);
    command.env_clear().current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if is_root {
        command.uid(STAND_IN_FOR_ROOT).gid(STAND_IN_FOR_ROOT);
    }
    command
}

fn open_fuse() -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(c"/dev/fuse", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?)
}

fn mount_view(fuse: &OwnedFd) -> io::Result<()> {
    let mut options = [0; 100];
    write!(&mut options[..], "fd={},rootmode=40000,user_id=0,group_id=0", fuse.as_raw_fd())?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOATIME;
    Ok(mount(c"creel", VIEW, c"fuse", flags, as_c_text(&options)?)?)
}

fn size_options(bytes: u64) -> String {
    // A size of 0 would mean no limit.
    let bytes = bytes.max(1 << 20);
    format!("size={bytes},nr_inodes={}", bytes / BYTES_PER_INODE)
}

/// Returns the root of the tmpfs.
fn mount_memory(options: &CStr) -> io::Result<OwnedFd> {
    mount(c"creel", MEMORY, c"tmpfs", MEMORY_FLAGS, options)?;
    for folder in [SHARED_TMP, SHARED_MEMORY] {
        rustix::fs::mkdir(folder, Mode::RWXU)?;
    }
    mount_bind_recursive(SHARED_MEMORY, c"/dev/shm")?;
    Ok(rustix::fs::open(MEMORY, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

fn as_c_text(bytes: &[u8]) -> io::Result<&CStr> {
    CStr::from_bytes_until_nul(bytes).map_err(|_| io::ErrorKind::InvalidInput.into())
}

/// Opens the proxy's port on every address. The namespace has only a loopback interface, so that means 127.0.0.0/8.
fn listen() -> io::Result<OwnedFd> {
    let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    rustix::net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, PROXY_PORT))?;
    rustix::net::listen(&socket, 1024)?;
    Ok(socket)
}

/// Lets a program listen on a port such as 80. The setting belongs to the caller's network namespace.
fn open_low_ports() -> io::Result<usize> {
    let setting = c"/proc/sys/net/ipv4/ip_unprivileged_port_start";
    Ok(rustix::io::write(rustix::fs::open(setting, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, b"0")?)
}
