//! A compartment's user, mount and network namespaces. They last as long as creel holds their handles.
//!
//! Bubblewrap makes them, since some systems let only that program do so. A child of creel then joins them, to mount
//! what the programs will see and to open the proxy's port, and sends the handles back.

use std::ffi::{CStr, CString};
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use creel_core::path::SYSTEM_FOLDERS;
use creel_core::text;
use rustix::fs::{Gid, Mode, OFlags, Uid};
use rustix::mount::{MountFlags, mount};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, SocketType,
};
use rustix::thread::move_into_link_name_space;

/// Where the compartment's own namespace has what each program is given.
pub(crate) const VIEW: &str = "/view";
pub(crate) const SHARED_TMP: &str = "/memory/tmp";
pub(crate) const SHARED_MEMORY: &str = "/memory/shm";

/// Ubuntu's AppArmor profile is for the copy in the first.
const BUBBLEWRAP_FOLDERS: [&str; 3] = ["/usr/bin", "/bin", "/usr/local/bin"];
/// Few servers choose this port, and it lies below those that the kernel hands out.
const PROXY_PORT: u16 = 31_280;
/// Who root's programs run as. As root they would own the machine's devices and `/proc`. No system gives this id out.
const STAND_IN_FOR_ROOT: u32 = 65_533;
/// What each name in the memory-backed folders is taken to cost, so that empty files meet their limit too.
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

pub(crate) struct Namespaces {
    bubblewrap: PathBuf,
    entrance: Arc<Entrance>,
}

/// What the host serves a compartment through.
pub(crate) struct Handles {
    pub fuse: OwnedFd,
    pub proxy: TcpListener,
    /// The tmpfs that holds `TMPDIR` and `/dev/shm`.
    pub memory: OwnedFd,
}

/// Its methods run in a child between `fork` and `exec`, so they make system calls and allocate nothing.
pub(crate) struct Entrance {
    user: OwnedFd,
    mounts: OwnedFd,
    network: OwnedFd,
    is_root: bool,
}

impl Entrance {
    pub fn enter(&self) -> io::Result<()> {
        self.enter_user_namespace()?;
        self.enter_the_rest()
    }

    fn enter_user_namespace(&self) -> io::Result<()> {
        if self.is_root {
            rustix::thread::set_thread_groups(&[])?;
        }
        Ok(move_into_link_name_space(self.user.as_fd(), None)?)
    }

    fn enter_the_rest(&self) -> io::Result<()> {
        move_into_link_name_space(self.mounts.as_fd(), None)?;
        move_into_link_name_space(self.network.as_fd(), None)?;
        // The namespace has one id, 0, which on the host is creel's user or root's stand-in.
        rustix::thread::set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT)?;
        Ok(rustix::thread::set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT)?)
    }
}

impl Namespaces {
    pub fn create() -> Result<Self, Unavailable> {
        let bubblewrap = find_bubblewrap().ok_or(Unavailable::NoBubblewrap)?;
        let is_root = rustix::process::geteuid().is_root();
        let no_namespaces = |error: io::Error| Unavailable::NoNamespaces(error.to_string());
        let mut holder = holder_command(&bubblewrap, is_root).spawn().map_err(no_namespaces)?;
        let mut pid = String::new();
        if let Some(output) = holder.stdout.take() {
            let _ = BufReader::new(output).read_line(&mut pid);
        }
        let open = |kind: &str| std::fs::File::open(format!("/proc/{}/ns/{kind}", pid.trim())).map(OwnedFd::from);
        let open_all = || Ok(Entrance { user: open("user")?, mounts: open("mnt")?, network: open("net")?, is_root });
        let entrance = pid.trim().parse::<u32>().ok().map(|_| open_all());
        // This closes the holder's input, at which it ends.
        let ended = holder.wait_with_output().map_err(no_namespaces)?;
        match entrance {
            Some(entrance) => Ok(Self { bubblewrap, entrance: Arc::new(entrance.map_err(Unavailable::NoSetup)?) }),
            None => {
                Err(Unavailable::NoNamespaces(text::one_line(String::from_utf8_lossy(&ended.stderr).trim()).into()))
            }
        }
    }

    pub fn bubblewrap(&self) -> &Path {
        &self.bubblewrap
    }

    pub fn entrance(&self) -> Arc<Entrance> {
        self.entrance.clone()
    }

    /// Mounts the view, and a tmpfs of `memory_bytes`, and opens the proxy's port.
    pub fn furnish(&self, memory_bytes: u64) -> Result<Handles, Unavailable> {
        // The child cannot say which of its steps failed, and this is the likeliest.
        std::fs::File::options().read(true).write(true).open("/dev/fuse").map_err(Unavailable::NoFuse)?;
        self.run_furnisher(memory_bytes).map_err(Unavailable::NoSetup)
    }

    #[allow(unsafe_code)]
    fn run_furnisher(&self, memory_bytes: u64) -> io::Result<Handles> {
        let (receiver, sender) = UnixDatagram::pair()?;
        // A size of 0 would mean no limit.
        let bytes = memory_bytes.max(1 << 20);
        let memory_options = CString::new(format!("size={bytes},nr_inodes={},mode=700", bytes / BYTES_PER_INODE))?;
        // The mount's options name the descriptor of /dev/fuse, so the child gives it a number that is known here.
        let fuse_slot = sender.try_clone()?;
        let fuse_number = fuse_slot.as_raw_fd();
        let fuse_options = CString::new(format!("fd={fuse_number},rootmode=40000,user_id=0,group_id=0"))?;
        let entrance = self.entrance();
        let mut command = Command::new(&self.bubblewrap);
        command.arg("--version").env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let furnish = move || {
            entrance.enter_user_namespace()?;
            // FUSE wants its device opened from the user namespace of the mount. Only root may be able to open it.
            let fuse = open_fuse_as(fuse_number)?;
            entrance.enter_the_rest()?;
            let memory = mount_all(&fuse_options, &memory_options)?;
            send(&sender, &[fuse.as_fd(), listen()?.as_fd(), memory.as_fd()])
        };
        // SAFETY: the closure makes only system calls.
        unsafe { command.pre_exec(furnish) };
        command.status()?;
        let [fuse, proxy, memory] = receive(&receiver)?;
        Ok(Handles { fuse, proxy: proxy.into(), memory })
    }
}

/// It runs unconfined, and any other folder on creel's `PATH` may be one that an agent writes to, such as a venv's.
fn find_bubblewrap() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or("/usr/bin".into());
    let is_on_path = |folder: &&Path| std::env::split_paths(&path).any(|entry| entry == *folder);
    let is_executable =
        |file: &PathBuf| file.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0);
    let folders = BUBBLEWRAP_FOLDERS.map(Path::new).into_iter().filter(is_on_path);
    folders.map(|folder| folder.join("bwrap")).find(is_executable)?.canonicalize().ok()
}

/// A shell in new namespaces, which prints its pid and waits for its input to close. Of the host's files, those
/// namespaces have only what bubblewrap needs to start programs from them.
fn holder_command(bubblewrap: &Path, is_root: bool) -> Command {
    let mut command = Command::new(bubblewrap);
    command.args(["--unshare-user", "--unshare-net", "--uid", "0", "--gid", "0", "--die-with-parent"]);
    for folder in SYSTEM_FOLDERS {
        match std::fs::read_link(folder) {
            Ok(target) => command.arg("--symlink").arg(target).arg(folder),
            Err(_) => command.args(["--ro-bind-try", folder, folder]),
        };
    }
    command.args(["--bind", "/proc", "/proc", "--dev-bind", "/dev", "/dev"]);
    command.args(["--dir", "/tmp", "--dir", VIEW, "--dir", "/memory", "/bin/sh", "-c", "echo $$; read -r _"]);
    command.env_clear().current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if is_root {
        command.uid(STAND_IN_FOR_ROOT).gid(STAND_IN_FOR_ROOT);
    }
    command
}

#[allow(unsafe_code)]
fn open_fuse_as(number: RawFd) -> io::Result<OwnedFd> {
    let opened = rustix::fs::open(c"/dev/fuse", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    // SAFETY: `number` is open, and nothing else in this child uses or closes it.
    let mut slot = unsafe { OwnedFd::from_raw_fd(number) };
    rustix::io::dup2(&opened, &mut slot)?;
    Ok(slot)
}

/// Returns the root of the tmpfs.
fn mount_all(fuse_options: &CStr, memory_options: &CStr) -> io::Result<OwnedFd> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    mount(c"creel", VIEW, c"fuse", flags | MountFlags::NOATIME, fuse_options)?;
    mount(c"creel", c"/memory", c"tmpfs", flags, memory_options)?;
    for folder in [SHARED_TMP, SHARED_MEMORY] {
        rustix::fs::mkdir(folder, Mode::RWXU)?;
    }
    Ok(rustix::fs::open(c"/memory", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

/// The namespace has only its loopback interface, so "any address" is any of 127.0.0.0/8.
fn listen() -> io::Result<OwnedFd> {
    let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    rustix::net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, PROXY_PORT))?;
    rustix::net::listen(&socket, 1024)?;
    Ok(socket)
}

fn send(socket: &UnixDatagram, handles: &[BorrowedFd<'_>; 3]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(handles));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

fn receive(socket: &UnixDatagram) -> io::Result<[OwnedFd; 3]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
    let mut handles = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            handles.extend(received);
        }
    }
    handles.try_into().map_err(|_| io::Error::other("creel has too many files open"))
}
