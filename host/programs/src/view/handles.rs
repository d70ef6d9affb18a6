//! Opening, reading and writing files.

use std::ffi::OsStr;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::GuestPath;
use creel_grants::FileOp;
use creel_sandbox::fs::{File, Open};
use fuser::{Errno, FileType, FopenFlags};

use super::lookup::{Entry, Found};
use super::nodes::NodeId;
use super::open_file::Handle;
use super::state::{Result, State, act_for, errno};
use crate::account::Account;
use crate::additions::Use;
use crate::system;

/// How many files a compartment may have open, mapped libraries included. Each costs creel a descriptor.
const MAX_HANDLES: usize = 16_384;
/// The handle of every system file, since those are read by their node.
const SYSTEM_FILE: u64 = 0;

pub(super) struct Opened {
    pub handle: u64,
    pub flags: FopenFlags,
}

impl State {
    /// `flags` are those of `open(2)`, here and below.
    pub fn open(&self, pid: u32, node: NodeId, flags: i32) -> Result<Opened> {
        let path = self.path(node)?;
        let how = way_to_open(flags);
        if let Some(system::Entry::File(content)) = self.system().get(path.as_path()) {
            if let Some(node) = self.nodes.lock().get(node) {
                node.system_content.get_or_insert_with(|| content.clone());
            }
            let flags = FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH;
            return if how.write { Err(Errno::EROFS) } else { Ok(Opened { handle: SYSTEM_FILE, flags }) };
        }
        let account = self.account_for_opening(pid)?;
        if self.is_mirrored(&path) {
            return if how.write { Err(Errno::EROFS) } else { self.open_mirrored(account, node, path) };
        }
        let (file, found) = if how.write {
            let file = self.following_copy(node, &path, || act_for(&account, |files| files.open_file(&path, how)))?;
            let found = Metadata::from_file(file.handle())?;
            (file, found)
        } else {
            act_for(&account, |files| files.open_known_file(&path))?
        };
        if !self.nodes.lock().stands_for(node, Some(&found)) {
            return Err(Errno::ESTALE);
        }
        account.additions.record_use(
            &path,
            &found,
            Use { reads: how.read && flags & libc::O_TRUNC == 0, changes: how.write },
        );
        // If creel runs as root, the host's own open has ignored the mode.
        let needed = if how.write { 0o200 } else { 0 } | if how.read { 0o400 } else { 0 };
        if found.mode() & needed != needed {
            return Err(Errno::EACCES);
        }
        if flags & libc::O_TRUNC != 0
            && let Some(file) = act_for(&account, |files| files.open_emptied(&path))?
        {
            self.changed_here(node, &Metadata::from_file(file.handle())?);
            self.reopen_readers(node, &path);
            return self.register(Handle::new(file, node, account), flags & !libc::O_TRUNC);
        }
        let corrected_index =
            if how.write { None } else { act_for(&account, |files| files.corrected_index(&file, &self.blob_ids))? };
        let has_current_pages = self.revalidate_pages(node, &found) && corrected_index.is_none();
        if !has_current_pages {
            self.drop_attributes(node);
        }
        // The pages of a corrected index must not serve the next reader.
        if corrected_index.is_some()
            && let Some(node) = self.nodes.lock().get(node)
        {
            node.stamp = None;
        }
        let mut opened = self.register(Handle { corrected_index, ..Handle::new(file, node, account) }, flags)?;
        // Another thread may have had the file copied before this handle could be found.
        if !self.nodes.lock().stands_for(node, Some(&found)) {
            self.reopen_readers(node, &path);
        }
        opened.flags.set(FopenFlags::FOPEN_KEEP_CACHE, has_current_pages);
        Ok(opened)
    }

    fn open_mirrored(&self, account: Arc<Account>, node: NodeId, path: GuestPath) -> Result<Opened> {
        let file = self.mirror.open(path.as_path())?;
        let found = Metadata::from_file(&file)?;
        if !self.nodes.lock().stands_for(node, Some(&found)) {
            return Err(Errno::ESTALE);
        }
        let mut opened =
            self.register(Handle::new(File::outside_the_mounts(file, &path), node, account), libc::O_RDONLY)?;
        opened.flags.set(FopenFlags::FOPEN_KEEP_CACHE, self.revalidate_pages(node, &found));
        Ok(opened)
    }

    pub fn create(&self, pid: u32, folder: NodeId, name: &OsStr, mode: u32, flags: i32) -> Result<(Entry, Opened)> {
        let path = self.changeable_in(folder, name)?;
        let account = self.account_for_opening(pid)?;
        let how = Open { create: true, exclusive: true, mode: Some(mode), ..way_to_open(flags) };
        let file = match act_for(&account, |files| files.open_file(&path, how)) {
            Err(Errno::EEXIST) if flags & libc::O_EXCL == 0 => return self.open_just_created(pid, folder, name, flags),
            opened => opened?,
        };
        let found = Metadata::from_file(file.handle())?;
        account.additions.record_made(&path, &found);
        if found.len() > 0 {
            account.additions.record_changed_by_another(&found);
        }
        let entry = self.entry(folder, name)?;
        let node = entry.attributes.ino.0;
        self.changed_here(node, &found);
        Ok((entry, self.register(Handle::new(file, node, account), flags & !libc::O_TRUNC)?))
    }

    /// For a name that somebody else has just created. After `ESTALE` the kernel looks it up again and opens it, but only once.
    fn open_just_created(&self, pid: u32, folder: NodeId, name: &OsStr, flags: i32) -> Result<(Entry, Opened)> {
        let entry = self.entry(folder, name).map_err(|_| Errno::ESTALE)?;
        let node = entry.attributes.ino.0;
        let is_plain = entry.attributes.kind == FileType::RegularFile && flags & libc::O_TRUNC == 0;
        match is_plain.then(|| self.open(pid, node, flags)) {
            Some(Ok(opened)) => Ok((entry, opened)),
            _ => {
                self.forget(node, 1);
                Err(Errno::ESTALE)
            }
        }
    }

    pub fn release(&self, number: u64) {
        self.locks.release_handle(number);
        self.handles.lock().remove(&number);
    }

    pub fn read(&self, node: NodeId, number: u64, offset: u64, size: usize) -> Result<Vec<u8>> {
        if number == SYSTEM_FILE {
            let content =
                self.nodes.lock().get(node).and_then(|node| node.system_content.clone()).ok_or(Errno::EBADF)?;
            return Ok(part_of(&content, offset, size));
        }
        let handle = self.handle(number)?;
        if let Some(index) = &handle.corrected_index {
            return Ok(part_of(index, offset, size));
        }
        let file = handle.current_file()?;
        let (mut bytes, mut filled) = (vec![0; size], 0);
        // The kernel takes a short answer for the end of the file.
        while filled < size
            && let length @ 1.. = file.handle().read_at(&mut bytes[filled..], offset + filled as u64)?
        {
            filled += length;
        }
        bytes.truncate(filled);
        if self.is_mirrored(&file.path) {
            return Ok(bytes);
        }
        act_for(&handle.account, |files| files.check_where_it_lies(&file, FileOp::Read))?;
        if offset == 0 {
            handle.account.files().restore_start(&file, &mut bytes);
        }
        Ok(bytes)
    }

    /// An append goes to the file's true end, which is past `offset` if somebody else has appended too.
    pub fn write(&self, number: u64, offset: u64, bytes: &[u8], appends: bool) -> Result {
        let handle = self.handle(number)?;
        let _alone = self.lock_content_of(handle.node);
        let before = Metadata::from_file(handle.file.handle())?;
        let written = act_for(&handle.account, |files| {
            files.write_for_program(&handle.file, bytes, (!appends).then_some(offset))
        });
        self.noting_cut_off(&handle.account, handle.node, written)?;
        let now = Metadata::from_file(handle.file.handle())?;
        let start = if appends { before.len() } else { offset };
        // With any other size, somebody else has written in the same instant.
        if now.len() == before.len().max(start + bytes.len() as u64) {
            handle.account.additions.record_changed(&before, &now);
        }
        if !appends || now.len() == offset + bytes.len() as u64 {
            self.changed_through(handle.node, &now);
        }
        Ok(())
    }

    /// For each `close` of a file that is open for writing.
    pub fn flush(&self, number: u64) -> Result {
        let Ok(handle) = self.handle(number) else { return Ok(()) };
        for (file, before) in act_for(&handle.account, |files| files.finish_for_program(&handle.file))? {
            let now = Metadata::from_file(file.handle())?;
            handle.account.additions.record_changed(&before, &now);
            if Arc::ptr_eq(&file, &handle.file) {
                self.changed_through(handle.node, &now);
            }
        }
        Ok(())
    }

    pub fn sync(&self, number: u64) -> Result {
        let handle = self.handle(number)?;
        act_for(&handle.account, |files| files.sync(&handle.file))
    }

    pub fn sync_folder(&self, folder: NodeId) -> Result {
        // One that has been removed has nothing to keep.
        match self.path(folder).ok().and_then(|path| self.find(&path).ok()) {
            Some(Found::Disk(found)) => self.lookup_files().sync_folder(&found.host).map_err(errno),
            _ => Ok(()),
        }
    }

    pub fn resize(&self, account: &Account, node: NodeId, file: &File, size: u64) -> Result {
        let _alone = self.lock_content_of(node);
        let before = Metadata::from_file(file.handle())?;
        self.noting_cut_off(account, node, act_for(account, |files| files.set_size(file, size)))?;
        let now = Metadata::from_file(file.handle())?;
        account.additions.record_changed(&before, &now);
        self.changed_through(node, &now);
        Ok(())
    }

    fn noting_cut_off(&self, account: &Account, node: NodeId, growing: Result) -> Result {
        if growing == Err(Errno::EDQUOT)
            && let Ok(path) = self.path(node)
        {
            account.additions.record_cut_off(&path);
        }
        growing
    }

    /// Runs `change`, for which the file is copied if it has other names, or lies below a draft. The node then stands for that copy.
    pub fn following_copy<T>(&self, node: NodeId, path: &GuestPath, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_current = || self.find(path).is_ok_and(|found| self.nodes.lock().stands_for(node, found.metadata()));
        let has_other_names = self.nodes.lock().get(node).is_some_and(|node| node.has_other_names);
        let may_be_copied = has_other_names || !self.lookup_files().permit().drafts().is_empty();
        if !may_be_copied || !is_current() {
            return change();
        }
        let outcome = change();
        if !is_current() {
            self.changed_at(node, path);
        }
        outcome
    }

    pub fn changed_at(&self, node: NodeId, path: &GuestPath) {
        let Ok(Found::Disk(now)) = self.find(path) else { return };
        let is_a_copy = !self.nodes.lock().stands_for(node, Some(&now.metadata));
        self.changed_here(node, &now.metadata);
        if is_a_copy {
            self.reopen_readers(node, path);
        }
    }

    /// Moves the node's read-only handles, and their locks, to the copy that it now stands for. The kernel has one cache for a
    /// node, so what one of them read from the original would be served to every other handle too.
    fn reopen_readers(&self, node: NodeId, path: &GuestPath) {
        let is_reader = |handle: &&Arc<Handle>| handle.node == node && !handle.file.writable;
        let readers: Vec<Arc<Handle>> = self.handles.lock().values().filter(is_reader).cloned().collect();
        for reader in readers {
            let copy = act_for(&reader.account, |files| files.open_file(path, way_to_open(libc::O_RDONLY)));
            if let Ok(copy) = &copy {
                self.add_open_file(node, copy);
                self.locks.follow_copy(&reader, copy);
            }
            *reader.copy.lock() = Some(copy);
        }
    }

    fn add_open_file(&self, node: NodeId, file: &Arc<File>) {
        if let Some(node) = self.nodes.lock().get(node) {
            node.open_files.retain(|file| file.strong_count() > 0);
            node.open_files.push(Arc::downgrade(file));
        }
    }

    /// Calls `changed_here` for a change through an open file, unless the node now stands for another file.
    fn changed_through(&self, node: NodeId, now: &Metadata) {
        if self.nodes.lock().stands_for(node, Some(now)) {
            self.changed_here(node, now);
        }
    }

    fn account_for_opening(&self, pid: u32) -> Result<Arc<Account>> {
        if self.handles.lock().len() >= MAX_HANDLES {
            return Err(Errno::ENFILE);
        }
        self.seats.account_of(pid)
    }

    fn register(&self, handle: Handle, flags: i32) -> Result<Opened> {
        if flags & libc::O_TRUNC != 0 {
            self.resize(&handle.account, handle.node, &handle.file, 0)?;
        }
        self.add_open_file(handle.node, &handle.file);
        // For a read-only file a flush only releases locks. It can skip that, and its locks then end when it is released.
        let mut flags = if handle.file.writable { FopenFlags::empty() } else { FopenFlags::FOPEN_NOFLUSH };
        // The page cache may split a write in the middle of a line, and half a line may not pass.
        if handle.file.writable && act_for(&handle.account, |files| Ok(files.is_judged_lock(&handle.file)))? {
            flags |= FopenFlags::FOPEN_DIRECT_IO;
        }
        let number = self.last_handle.fetch_add(1, Relaxed) + 1;
        self.handles.lock().insert(number, Arc::new(handle));
        Ok(Opened { handle: number, flags })
    }
}

fn way_to_open(flags: i32) -> Open {
    let access = flags & libc::O_ACCMODE;
    let write = access != libc::O_RDONLY || flags & libc::O_TRUNC != 0;
    Open { read: access != libc::O_WRONLY, write, ..Open::default() }
}

fn part_of(content: &[u8], offset: u64, size: usize) -> Vec<u8> {
    let rest = content.get(offset as usize..).unwrap_or_default();
    rest[..rest.len().min(size)].into()
}
