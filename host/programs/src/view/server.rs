//! Translates FUSE's requests and replies.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cap_std::fs::Metadata;
use fuser::{
    AccessFlags, BsdFileFlags, Errno, FileHandle, FileType, Filesystem, Generation, INodeNo, InitFlags, KernelConfig,
    LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory, ReplyDirectoryPlus,
    ReplyEmpty, ReplyEntry, ReplyLock, ReplyOpen, ReplyStatfs, ReplyWrite, Request, RequestId, TimeOrNow, WriteFlags,
};
use rustix::fs::Timestamps;

use super::attributes::{OWNER, made_up, timespec};
use super::byte_ranges::{Range, obstacle};
use super::changes::NewAttributes;
use super::listing::LAST_DOT;
use super::locks::Attempt;
use super::lookup::{Entry, Found, LONG};
use super::open_file::Handle;
use super::sqlite::nodes_of_database;
use super::state::{Result, State};

const MAX_WRITE_BYTES: u32 = 1 << 20;
/// Node numbers are never used twice.
const GENERATION: Generation = Generation(0);
/// What a plain listing gives for a name's inode number, as libfuse does. A `stat` has the true one.
const UNKNOWN_NODE: INodeNo = INodeNo(0xffff_ffff);

const CAPABILITIES: InitFlags = InitFlags::FUSE_ATOMIC_O_TRUNC
    .union(InitFlags::FUSE_AUTO_INVAL_DATA)
    .union(InitFlags::FUSE_CACHE_SYMLINKS)
    .union(InitFlags::FUSE_DO_READDIRPLUS)
    .union(InitFlags::FUSE_READDIRPLUS_AUTO)
    .union(InitFlags::FUSE_PARALLEL_DIROPS)
    .union(InitFlags::FUSE_POSIX_LOCKS)
    .union(InitFlags::FUSE_FLOCK_LOCKS);

pub(super) struct Server(pub Arc<State>);

impl Server {
    /// Runs an operation that uses paths. `operation` must send the reply too, or an invalidation could overtake it.
    fn with_names<T>(&self, operation: impl FnOnce(&State) -> T) -> T {
        let _shared = self.0.names.read();
        operation(&self.0)
    }

    /// Takes a lock and replies. If it must wait or drop stale pages, it does so on a new thread: dropping pages can
    /// block until a FUSE thread has served a read.
    fn lock(
        &self,
        request: &Request,
        handle: Arc<Handle>,
        attempt: Attempt,
        owner: LockOwner,
        blocks: bool,
        reply: ReplyEmpty,
    ) {
        let (state, node) = (self.0.clone(), handle.node);
        let reservation = state.locks.new_reservation_of(node, owner.0);
        let is_stale = move |state: &State| {
            let now = Metadata::from_file(handle.current_file().ok()?.handle());
            now.is_ok_and(|now| !state.revalidate_pages(handle.node, &now)).then_some(handle.node)
        };
        let stale = match attempt.make() {
            Ok(()) => match is_stale(&state) {
                None if reservation.is_none() => return reply.ok(),
                stale => stale,
            },
            Err(Errno::EAGAIN) => None,
            Err(errno) => return reply.error(errno),
        };
        let id = request.request_id().0;
        if let Err(errno) = state.locks.admit(id) {
            return reply.error(errno);
        }
        let finish = move || {
            let outcome = state.locks.wait(id, &attempt, blocks);
            // Whoever had the lock may have changed the file.
            if let Some(node) = is_stale(&state).or(stale) {
                state.drop_content(node);
            }
            if let Some(reservation) = reservation {
                let files = nodes_of_database(&mut state.nodes.lock(), node);
                reservation.caches_dropped.call_once(|| files.into_iter().for_each(|file| state.drop_content(file)));
            }
            answer(reply, outcome);
        };
        if std::thread::Builder::new().name("creel-lock".into()).spawn(finish).is_err() {
            self.0.locks.dismiss(id);
        }
    }
}

fn answer(reply: ReplyEmpty, outcome: Result) {
    match outcome {
        Ok(()) => reply.ok(),
        Err(errno) => reply.error(errno),
    }
}

fn answer_entry(reply: ReplyEntry, entry: Result<Entry>) {
    match entry {
        Ok(entry) => reply.entry_with_ttls(&entry.attributes_last, &entry.name_lasts, &entry.attributes, GENERATION),
        Err(errno) => reply.error(errno),
    }
}

fn answer_attributes(reply: ReplyAttr, attributes: Result<(fuser::FileAttr, Duration)>) {
    match attributes {
        Ok((attributes, last)) => reply.attr(&last, &attributes),
        Err(errno) => reply.error(errno),
    }
}

impl Filesystem for Server {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let _ = config.set_max_write(MAX_WRITE_BYTES);
        config.add_capabilities(CAPABILITIES).map_err(|missing| io::Error::other(format!("FUSE lacks {missing:?}")))
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result {
        self.0.locks.interrupt(request.0);
        Ok(())
    }

    fn lookup(&self, request: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEntry) {
        if self.0.event_raiser.is_making_a_folder(request.pid()) {
            return reply.error(Errno::ENOENT);
        }
        self.with_names(|state| match state.look_up(request.pid(), folder.0, name).transpose() {
            Some(entry) => answer_entry(reply, entry),
            // Node 0 tells the kernel to cache the name as missing.
            None => reply.entry(&LONG, &made_up(0, FileType::RegularFile, 0), GENERATION),
        });
    }

    fn forget(&self, _: &Request, node: INodeNo, lookups: u64) {
        self.0.forget(node.0, lookups);
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.with_names(|state| answer_attributes(reply, state.attributes(node.0)));
    }

    fn setattr(
        &self,
        request: &Request,
        node: INodeNo,
        mode: Option<u32>,
        user: Option<u32>,
        group: Option<u32>,
        size: Option<u64>,
        accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _: Option<SystemTime>,
        handle: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        if self.0.event_raiser.has_pid(request.pid()) {
            return self.with_names(|state| answer_attributes(reply, state.attributes_for_event(node.0)));
        }
        if [user, group].into_iter().flatten().any(|id| id != OWNER) {
            return reply.error(Errno::EPERM);
        }
        let times = Timestamps { last_access: timespec(accessed), last_modification: timespec(modified) };
        let times = accessed.or(modified).map(|_| times);
        let new = NewAttributes { handle: handle.map(|handle| handle.0), size, mode, times };
        self.with_names(|state| {
            let changed = state.set_attributes(request.pid(), node.0, new);
            answer_attributes(reply, changed.and_then(|()| state.attributes(node.0)));
        });
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        self.with_names(|state| match state.link_target(node.0) {
            Ok(target) => reply.data(target.as_os_str().as_bytes()),
            Err(errno) => reply.error(errno),
        });
    }

    fn access(&self, _: &Request, node: INodeNo, wanted: AccessFlags, reply: ReplyEmpty) {
        self.with_names(|state| answer(reply, state.access(node.0, wanted)));
    }

    fn mknod(
        &self,
        request: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        self.with_names(|state| answer_entry(reply, state.make_node(request.pid(), folder.0, name, mode)));
    }

    fn mkdir(&self, request: &Request, folder: INodeNo, name: &OsStr, mode: u32, _: u32, _: Owner, reply: ReplyEntry) {
        if self.0.event_raiser.has_pid(request.pid()) {
            return self.with_names(|state| answer_entry(reply, state.entry(folder.0, name)));
        }
        self.with_names(|state| answer_entry(reply, state.make_folder(request.pid(), folder.0, name, mode)));
    }

    fn symlink(&self, request: &Request, folder: INodeNo, name: &OsStr, target: &Path, _: Owner, reply: ReplyEntry) {
        self.with_names(|state| answer_entry(reply, state.make_link(request.pid(), folder.0, name, target)));
    }

    fn link(&self, request: &Request, node: INodeNo, folder: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.with_names(|state| answer_entry(reply, state.make_hard_link(request.pid(), node.0, folder.0, name)));
    }

    fn unlink(&self, request: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.with_names(|state| answer(reply, state.remove(request.pid(), folder.0, name, false)));
    }

    fn rmdir(&self, request: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.with_names(|state| answer(reply, state.remove(request.pid(), folder.0, name, true)));
    }

    fn rename(
        &self,
        request: &Request,
        folder: INodeNo,
        name: &OsStr,
        new_folder: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        // `EINVAL` makes programs fall back to a plain rename.
        if !flags.is_empty() {
            return reply.error(Errno::EINVAL);
        }
        let _alone = self.0.names.write();
        answer(reply, self.0.rename(request.pid(), (folder.0, name), (new_folder.0, new_name)));
    }

    fn open(&self, request: &Request, node: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        self.with_names(|state| match state.open(request.pid(), node.0, flags.0) {
            Ok(opened) => reply.opened(FileHandle(opened.handle), opened.flags),
            // It has just been removed from outside. The kernel then looks it up again, and creates it if it was asked to.
            Err(Errno::ENOENT) if flags.0 & libc::O_ACCMODE != libc::O_RDONLY => reply.error(Errno::ESTALE),
            Err(errno) => reply.error(errno),
        });
    }

    fn create(
        &self,
        request: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        self.with_names(|state| match state.create(request.pid(), folder.0, name, mode, flags) {
            Ok((Entry { attributes, name_lasts, attributes_last }, opened)) => {
                let handle = FileHandle(opened.handle);
                reply.created_with_ttls(&attributes_last, &name_lasts, &attributes, GENERATION, handle, opened.flags);
            }
            Err(errno) => reply.error(errno),
        });
    }

    fn read(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        match self.0.read(node.0, handle.0, offset, size as usize) {
            Ok(bytes) => reply.data(&bytes),
            Err(errno) => reply.error(errno),
        }
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        bytes: &[u8],
        origin: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        // The kernel may write a mapped page back through an `O_APPEND` handle, and that must not append.
        let appends = flags.0 & libc::O_APPEND != 0 && !origin.contains(WriteFlags::FUSE_WRITE_CACHE);
        match self.0.write(handle.0, offset, bytes, appends) {
            Ok(()) => reply.written(bytes.len() as u32),
            Err(errno) => reply.error(errno),
        }
    }

    fn flush(&self, _: &Request, node: INodeNo, handle: FileHandle, owner: LockOwner, reply: ReplyEmpty) {
        self.0.locks.release_owner(node.0, owner.0);
        answer(reply, self.0.flush(handle.0));
    }

    fn fsync(&self, _: &Request, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        answer(reply, self.0.sync(handle.0));
    }

    fn fsyncdir(&self, _: &Request, folder: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        answer(reply, self.0.sync_folder(folder.0));
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.0.release(handle.0);
        reply.ok();
    }

    /// After `ENOSYS` the kernel opens folders without asking, and caches their listings.
    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn readdir(&self, _: &Request, folder: INodeNo, _: FileHandle, position: u64, mut reply: ReplyDirectory) {
        self.with_names(|state| {
            match state
                .list(folder.0, position, |entry| reply.add(UNKNOWN_NODE, entry.position, entry.kind, &entry.name))
            {
                Ok(()) => reply.ok(),
                Err(errno) => reply.error(errno),
            }
        });
    }

    fn readdirplus(&self, _: &Request, folder: INodeNo, _: FileHandle, position: u64, mut reply: ReplyDirectoryPlus) {
        self.with_names(|state| {
            let listed = state.list(folder.0, position, |listed| {
                let (position, name) = (listed.position, &listed.name);
                // For `.` and `..`, the kernel uses only the name and ignores the attributes.
                if position <= LAST_DOT {
                    return reply.add(folder, position, name, &LONG, &made_up(folder.0, listed.kind, 0), GENERATION);
                }
                let Ok(Entry { attributes, name_lasts, attributes_last }) = state.entry(folder.0, name) else {
                    return false;
                };
                let node = attributes.ino;
                let is_full =
                    reply.add_with_ttls(node, position, name, &attributes_last, &name_lasts, &attributes, GENERATION);
                if is_full {
                    state.forget(node.0, 1);
                }
                is_full
            });
            match listed {
                Ok(()) => reply.ok(),
                Err(errno) => reply.error(errno),
            }
        });
    }

    fn statfs(&self, _: &Request, node: INodeNo, reply: ReplyStatfs) {
        let found = self.0.path(node.0).ok().and_then(|path| self.0.find(&path).ok());
        let disk = if let Some(Found::Disk(found)) = found { rustix::fs::statvfs(found.host).ok() } else { None };
        match disk {
            Some(disk) => {
                let (block, most) = (disk.f_frsize as u32, disk.f_namemax as u32);
                reply.statfs(
                    disk.f_blocks,
                    disk.f_bfree,
                    disk.f_bavail,
                    disk.f_files,
                    disk.f_ffree,
                    block,
                    most,
                    block,
                );
            }
            None => reply.statfs(0, 0, 0, 0, 0, 4096, 255, 4096),
        }
    }

    fn getlk(
        &self,
        _: &Request,
        _: INodeNo,
        number: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: i32,
        _: u32,
        reply: ReplyLock,
    ) {
        let range = Range { kind, start, end };
        let place = self.0.handle(number.0).and_then(|handle| self.0.locks.place_of(owner.0, number.0, &handle, range));
        match place.and_then(|(file, range)| obstacle(&file, range)) {
            Ok(lock) => reply.locked(lock.start, lock.end, lock.kind, 0),
            Err(Errno::EAGAIN) => reply.locked(start, end, libc::F_WRLCK, 0),
            Err(errno) => reply.error(errno),
        }
    }

    fn setlk(
        &self,
        request: &Request,
        _: INodeNo,
        number: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: i32,
        _: u32,
        blocks: bool,
        reply: ReplyEmpty,
    ) {
        let Ok(handle) = self.0.handle(number.0) else { return reply.error(Errno::ENOLCK) };
        match self.0.locks.place_of(owner.0, number.0, &handle, Range { kind, start, end }) {
            Ok((file, range)) => self.lock(request, handle, Attempt::Part(file, range), owner, blocks, reply),
            Err(errno) => reply.error(errno),
        }
    }

    fn flock(
        &self,
        request: &Request,
        _: INodeNo,
        number: FileHandle,
        owner: LockOwner,
        kind: i32,
        _: u32,
        blocks: bool,
        reply: ReplyEmpty,
    ) {
        let Ok(handle) = self.0.handle(number.0) else { return reply.error(Errno::ENOLCK) };
        let attempt = Attempt::Whole(handle.clone(), kind);
        self.lock(request, handle, attempt, owner, blocks, reply);
    }
}
