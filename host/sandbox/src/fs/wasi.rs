//! `wasi:filesystem` on top of [`Files`]. It translates, and decides nothing.
//!
//! A guest has one preopen, `/`, so every path that it tries reaches the host and can be explained.

use std::cell::Cell;
use std::sync::Arc;

use cap_std::fs::Metadata;
use creel_core::path::GuestPath;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::bindings::sync::filesystem::types::{
    self, Advice, Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult, IoError};

use super::convert::{descriptor_stat, descriptor_type, error_code, file_identity, identity, timestamps};
use super::recent::Recent;
use super::streams::{Reader, Writer, read_at};
use super::{Entry, Error, File, Files, Open, Opened};
use crate::Failure;
use crate::instance::State;
use crate::limits::{MAX_OPEN_FILES, MAX_PATH_BYTES};

type Fd = Resource<Descriptor>;

/// Puts this filesystem in place of wasmtime's, whose preopens cannot hide a single file.
pub fn replace_in(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, HasSelf<State>>(linker, |state| state)?;
    preopens::add_to_linker::<_, HasSelf<State>>(linker, |state| state)
}

/// What a descriptor stands for. A folder is only a path, judged afresh at each use, so moving it gains nothing.
#[derive(Clone)]
enum Node {
    Folder(GuestPath),
    File(Arc<Counted<Arc<File>>>),
}

type Listing = (GuestPath, Counted<Box<dyn Iterator<Item = std::io::Result<Entry>> + Send>>);

/// Counts the host's file descriptors that a call holds, so that it cannot use up the process's.
#[derive(Default)]
pub struct OpenFiles {
    count: Arc<()>,
    recent: Cell<Option<Recent>>,
}

pub struct Counted<T> {
    pub inner: T,
    _token: Arc<()>,
}

impl OpenFiles {
    fn count<T>(&self, inner: T) -> FsResult<Counted<T>> {
        if Arc::strong_count(&self.count) > MAX_OPEN_FILES {
            return Err(FsError::trap(Failure::Fixed("128 open files")));
        }
        Ok(Counted { inner, _token: self.count.clone() })
    }
}

/// The generated traits name wasmtime's resource types; the table holds ours under the same numbers.
fn retype<A: 'static, B: 'static>(resource: &Resource<A>) -> Resource<B> {
    Resource::new_own(resource.rep())
}

impl From<Error> for FsError {
    fn from(error: Error) -> Self {
        error_code(&error).into()
    }
}

impl State {
    /// Saves the files that a guest left open when it returned.
    pub(crate) fn save_open_files(&self) -> Result<(), Failure> {
        let Some(files) = &self.files else { return Ok(()) };
        for file in files.pending() {
            files.publish(&file).map_err(|error| Failure::Unsaved(error.to_string()))?;
        }
        Ok(())
    }

    fn node(&self, fd: &Fd) -> FsResult<&Node> {
        Ok(self.table.get(&retype(fd))?)
    }

    fn disk(&self) -> FsResult<&Arc<Files>> {
        Ok(self.files.as_ref().ok_or(ErrorCode::Access)?)
    }

    fn file(&self, fd: &Fd) -> FsResult<&Arc<Counted<Arc<File>>>> {
        match self.node(fd)? {
            Node::File(file) => Ok(file),
            Node::Folder(_) => Err(ErrorCode::IsDirectory.into()),
        }
    }

    fn path(&self, fd: &Fd, path: &str) -> FsResult<GuestPath> {
        self.open_files.recent.take();
        let Node::Folder(folder) = self.node(fd)? else { return Err(ErrorCode::NotDirectory.into()) };
        let joined = folder.join(checked(path)?);
        let at_root = self.is_foreign && folder.as_path().parent().is_none();
        let joined = if at_root { self.disk()?.as_meant(joined, path) } else { joined };
        if joined.as_path().as_os_str().len() > MAX_PATH_BYTES {
            return Err(ErrorCode::NameTooLong.into());
        }
        self.disk()?.publish_at(&joined, false).map_err(|error| FsError::trap(Failure::Unsaved(error.to_string())))?;
        Ok(joined)
    }

    /// One half of what is known of a path.
    fn look<T>(&self, fd: &Fd, path: &str, follow: bool, half: fn(&mut Recent) -> Option<T>) -> FsResult<T> {
        let (recent, path) = (self.open_files.recent.take(), self.path(fd, path)?);
        if let Some(known) = recent.filter(|recent| recent.answers(&path, follow)).as_mut().and_then(half) {
            return Ok(known);
        }
        let mut found = self.disk()?.stat(&path, false)?;
        let is_link = found.as_ref().is_some_and(Metadata::is_symlink);
        if is_link && follow {
            found = self.disk()?.stat(&path, true)?;
        }
        let hash = found.as_ref().map_or_else(|| identity(path.as_path()), file_identity);
        let mut fresh = Recent { path, is_link, stat: Some(descriptor_stat(found.as_ref())), hash: Some(hash) };
        let asked = half(&mut fresh).ok_or(ErrorCode::Io)?;
        // A write to an open file passes nothing here, and would leave its size stale.
        let holds_no_file = Arc::strong_count(&self.open_files.count) == 1;
        self.open_files.recent.set(Some(fresh).filter(|_| holds_no_file && !is_link));
        Ok(asked)
    }

    fn writer(&mut self, fd: &Fd, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        let (files, file) = (self.disk()?.clone(), self.file(fd)?.clone());
        if !file.inner.writable {
            return Err(ErrorCode::BadDescriptor.into());
        }
        Ok(self.table.push::<DynOutputStream>(Box::new(Writer { files, file, offset }))?)
    }
}

fn checked(path: &str) -> FsResult<&str> {
    match path.len() {
        0 => Err(ErrorCode::NoEntry.into()),
        length if length > MAX_PATH_BYTES => Err(ErrorCode::NameTooLong.into()),
        _ if path.contains('\0') => Err(ErrorCode::Invalid.into()),
        _ => Ok(path),
    }
}

fn follows(flags: PathFlags) -> bool {
    flags.contains(PathFlags::SYMLINK_FOLLOW)
}

impl preopens::Host for State {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        if self.files.is_none() {
            return Ok(Vec::new());
        }
        Ok(vec![(retype(&self.table.push(Node::Folder(GuestPath::new("/")))?), "/".into())])
    }
}

impl types::Host for State {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<types::ErrorCode> {
        Ok(error.downcast()?.into())
    }

    fn filesystem_error_code(&mut self, error: Resource<IoError>) -> wasmtime::Result<Option<types::ErrorCode>> {
        Ok(self.table.get(&error)?.downcast_ref::<Error>().map(|error| error_code(error).into()))
    }
}

impl types::HostDescriptor for State {
    fn open_at(
        &mut self,
        fd: Fd,
        lookup: PathFlags,
        path: String,
        open: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let how = Open {
            read: flags.contains(DescriptorFlags::READ),
            write: flags.contains(DescriptorFlags::WRITE),
            create: open.contains(OpenFlags::CREATE),
            exclusive: open.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE),
            truncate: open.contains(OpenFlags::TRUNCATE),
            no_follow: !follows(lookup),
            folder: open.contains(OpenFlags::DIRECTORY) || path.ends_with('/'),
        };
        let path = self.path(&fd, &path)?;
        let node = match self.disk()?.open(&path, how)? {
            Opened::File(file) => Node::File(Arc::new(self.open_files.count(file)?)),
            Opened::Folder => Node::Folder(path),
        };
        Ok(retype(&self.table.push(node)?))
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.open_files.recent.take();
        // Closing cannot fail in WASI, so content that cannot be saved ends the call.
        if let (Node::File(file), Some(files)) = (self.table.delete::<Node>(retype(&fd))?, &self.files) {
            files.publish(&file.inner).map_err(|error| Failure::Unsaved(error.to_string()))?;
        }
        Ok(())
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        let file = self.file(&fd)?.clone();
        Ok(self.table.push::<DynInputStream>(Box::new(Reader { file, offset }))?)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, Some(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, None)
    }

    fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let bytes = read_at(self.file(&fd)?.inner.handle(), usize::try_from(length).unwrap_or(usize::MAX), offset)?;
        let at_end = bytes.is_empty() && length > 0;
        Ok((bytes, at_end))
    }

    fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        self.disk()?.write_at(&self.file(&fd)?.inner, &bytes, Some(offset))?;
        Ok(bytes.len() as u64)
    }

    fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        Ok(self.disk()?.set_size(&self.file(&fd)?.inner, size)?)
    }

    fn set_times(&mut self, fd: Fd, accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        self.open_files.recent.take();
        let times = timestamps(accessed, modified)?;
        match self.node(&fd)? {
            Node::File(file) => Ok(self.disk()?.set_file_times(&file.inner, &times)?),
            Node::Folder(path) => Ok(self.disk()?.set_times(path, true, &times)?),
        }
    }

    fn set_times_at(
        &mut self,
        fd: Fd,
        lookup: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        Ok(self.disk()?.set_times(&self.path(&fd, &path)?, follows(lookup), &timestamps(accessed, modified)?)?)
    }

    fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        let folder = self.path(&fd, ".")?;
        let entries = self.disk()?.list(&folder)?;
        let listing: Listing = (folder, self.open_files.count(Box::new(entries) as _)?);
        Ok(retype(&self.table.push(listing)?))
    }

    fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        Ok(self.disk()?.make_dir(&self.path(&fd, &path)?)?)
    }

    fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        Ok(self.disk()?.remove(&self.path(&fd, &path)?, true)?)
    }

    fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        Ok(self.disk()?.remove(&self.path(&fd, &path)?, false)?)
    }

    fn rename_at(&mut self, fd: Fd, from: String, to_fd: Fd, to: String) -> FsResult<()> {
        Ok(self.disk()?.rename(&self.path(&fd, &from)?, &self.path(&to_fd, &to)?)?)
    }

    fn link_at(&mut self, fd: Fd, _: PathFlags, from: String, to_fd: Fd, to: String) -> FsResult<()> {
        Ok(self.disk()?.hard_link(&self.path(&fd, &from)?, &self.path(&to_fd, &to)?)?)
    }

    fn symlink_at(&mut self, fd: Fd, target: String, path: String) -> FsResult<()> {
        Ok(self.disk()?.symlink(checked(&target)?.as_ref(), &self.path(&fd, &path)?)?)
    }

    fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        let target = self.disk()?.read_link(&self.path(&fd, &path)?)?;
        Ok(target.into_os_string().into_string().map_err(|_| ErrorCode::IllegalByteSequence)?)
    }

    fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        match self.node(&fd)? {
            Node::File(file) => Ok(descriptor_stat(Some(&Metadata::from_file(file.inner.handle())?))),
            Node::Folder(_) => self.stat_at(fd, PathFlags::SYMLINK_FOLLOW, ".".into()),
        }
    }

    fn stat_at(&mut self, fd: Fd, lookup: PathFlags, path: String) -> FsResult<DescriptorStat> {
        self.look(&fd, &path, follows(lookup), |look| look.stat.take())
    }

    fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        match self.node(&fd)? {
            Node::File(file) => Ok(file_identity(&Metadata::from_file(file.inner.handle())?)),
            Node::Folder(_) => self.metadata_hash_at(fd, PathFlags::SYMLINK_FOLLOW, ".".into()),
        }
    }

    fn metadata_hash_at(&mut self, fd: Fd, lookup: PathFlags, path: String) -> FsResult<MetadataHashValue> {
        self.look(&fd, &path, follows(lookup), |look| look.hash.take())
    }

    fn is_same_object(&mut self, a: Fd, b: Fd) -> wasmtime::Result<bool> {
        let mut hash = |fd| self.metadata_hash(fd).ok().map(|hash| (hash.lower, hash.upper));
        Ok(hash(a).is_some_and(|a| Some(a) == hash(b)))
    }

    fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        Ok(if let Node::File(_) = self.node(&fd)? { DescriptorType::RegularFile } else { DescriptorType::Directory })
    }

    fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        Ok(match self.node(&fd)? {
            Node::File(file) if file.inner.writable => DescriptorFlags::READ | DescriptorFlags::WRITE,
            Node::File(_) => DescriptorFlags::READ,
            Node::Folder(_) => DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY,
        })
    }

    fn sync(&mut self, fd: Fd) -> FsResult<()> {
        match self.node(&fd)? {
            Node::File(file) if file.inner.writable => Ok(self.disk()?.sync(&file.inner)?),
            _ => Ok(()),
        }
    }

    fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.sync(fd)
    }

    fn advise(&mut self, fd: Fd, _: u64, _: u64, _: Advice) -> FsResult<()> {
        self.file(&fd).map(drop)
    }
}

impl types::HostDirectoryEntryStream for State {
    fn read_directory_entry(&mut self, stream: Resource<DirectoryEntryStream>) -> FsResult<Option<DirectoryEntry>> {
        let (folder, entries) = self.table.get_mut::<Listing>(&retype(&stream))?;
        let Some(Entry { name, on_disk }) = entries.inner.next().transpose()? else { return Ok(None) };
        self.open_files.recent.set(on_disk.map(|(kind, file)| Recent {
            path: folder.join(&name),
            is_link: kind.is_symlink(),
            stat: None,
            hash: Some(identity(file)),
        }));
        Ok(Some(DirectoryEntry { type_: descriptor_type(on_disk.map(|(kind, _)| kind)), name }))
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        Ok(self.table.delete::<Listing>(retype(&stream)).map(drop)?)
    }
}
