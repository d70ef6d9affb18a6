//! `wasi:filesystem` on top of [`Files`]. It translates, and decides nothing.
//!
//! A guest has one preopen, `/`, so every path that it tries reaches the host and can be explained.
//!
//! A change may wait for a lock, walk a tree or copy a file, so the call first moves to its own thread. It does so when
//! it opens a file for changing, which covers every later write, sync and close.

use std::sync::Arc;

use cap_std::fs::Metadata;
use creel_core::path::GuestPath;
use wasmtime::component::{HasData, Linker, Resource, ResourceTable};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream,
    ErrorCode, MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::pipe::{ClosedInputStream, SinkOutputStream};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult, IoError};

use super::convert::{descriptor_stat, descriptor_type, error_code, file_identity, identity, timestamps};
use super::error::Error;
use super::file::{Counted, File};
use super::files::Files;
use super::look::Entry;
use super::null;
use super::open::{Open, Opened};
use super::recent::Recent;
use super::streams::{Reader, Writer, read_at};
use crate::Failure;
use crate::control::Control;
use crate::limits::{MAX_OPEN_FILES, MAX_PATH_BYTES};

type Fd = Resource<Descriptor>;

/// What one instance keeps of the filesystem.
pub struct Filesystem {
    /// `None` for a call that has no files.
    files: Option<Arc<Files>>,
    control: Arc<Control>,
    /// Whether the guest was built without knowing that it starts in `/workspace`.
    is_foreign: bool,
    /// Each open file or listing holds a clone, so that a call cannot use up the process's file descriptors.
    open_count: Arc<()>,
    recent: Option<Recent>,
}

impl Filesystem {
    pub fn new(files: Option<Files>, control: Arc<Control>, is_foreign: bool) -> Self {
        Self { files: files.map(Arc::new), control, is_foreign, open_count: Arc::default(), recent: None }
    }

    /// Saves the files that a guest left open when it returned.
    pub fn save_open_files(&self) -> Result<(), Failure> {
        let Some(files) = &self.files else { return Ok(()) };
        for file in files.pending() {
            files.publish(&file).map_err(unsaved)?;
        }
        Ok(())
    }

    fn count<T>(&self, inner: T) -> FsResult<Counted<T>> {
        if Arc::strong_count(&self.open_count) > MAX_OPEN_FILES {
            return Err(FsError::trap(Failure::Fixed("128 open files")));
        }
        Ok(Counted { inner, _token: self.open_count.clone() })
    }
}

/// The filesystem, with the table of handles that it shares with the rest of WASI.
pub struct FilesystemView<'a> {
    pub own: &'a mut Filesystem,
    pub table: &'a mut ResourceTable,
}

impl HasData for Filesystem {
    type Data<'a> = FilesystemView<'a>;
}

/// Puts this filesystem in place of wasmtime's, whose preopens cannot hide a single file.
pub fn replace_in<T: Send>(linker: &mut Linker<T>, view: fn(&mut T) -> FilesystemView<'_>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, Filesystem>(linker, view)?;
    preopens::add_to_linker::<_, Filesystem>(linker, view)
}

/// What a descriptor stands for. A folder is only a path, judged afresh at each use, so moving it gains nothing.
#[derive(Clone)]
enum Node {
    Folder(GuestPath),
    File(Arc<Counted<Arc<File>>>),
    Null,
}

type Listing = (GuestPath, Counted<Box<dyn Iterator<Item = std::io::Result<Entry>> + Send>>);

/// The generated traits name wasmtime's resource types; the table holds ours under the same numbers.
fn retype<A: 'static, B: 'static>(resource: &Resource<A>) -> Resource<B> {
    Resource::new_own(resource.rep())
}

impl From<Error> for FsError {
    fn from(error: Error) -> Self {
        match error {
            Error::Stopped => FsError::trap(error),
            _ => error_code(&error).into(),
        }
    }
}

fn unsaved(error: Error) -> Failure {
    Failure::Unsaved(error.to_string())
}

impl FilesystemView<'_> {
    fn node(&self, fd: &Fd) -> FsResult<&Node> {
        Ok(self.table.get(&retype(fd))?)
    }

    fn disk(&self) -> FsResult<&Arc<Files>> {
        Ok(self.own.files.as_ref().ok_or(ErrorCode::Access)?)
    }

    fn file(&self, fd: &Fd) -> FsResult<&Arc<Counted<Arc<File>>>> {
        match self.node(fd)? {
            Node::File(file) => Ok(file),
            Node::Folder(_) => Err(ErrorCode::IsDirectory.into()),
            Node::Null => Err(ErrorCode::Invalid.into()),
        }
    }

    fn is_null(&self, fd: &Fd) -> bool {
        matches!(self.node(fd), Ok(Node::Null))
    }

    fn path(&mut self, fd: &Fd, path: &str) -> FsResult<GuestPath> {
        self.own.recent = None;
        let Node::Folder(folder) = self.node(fd)? else { return Err(ErrorCode::NotDirectory.into()) };
        let joined = folder.join(checked(path)?);
        let at_root = self.own.is_foreign && folder.as_path().parent().is_none();
        let joined = if at_root { self.disk()?.as_meant(joined, path) } else { joined };
        if joined.as_path().as_os_str().len() > MAX_PATH_BYTES {
            return Err(ErrorCode::NameTooLong.into());
        }
        self.disk()?.publish_at(&joined, false).map_err(|error| FsError::trap(unsaved(error)))?;
        Ok(joined)
    }

    /// Takes a path's `stat` or its hash, whichever `half` picks, and keeps the other for the guest's next question.
    fn look<T>(&mut self, fd: &Fd, path: &str, follow: bool, half: fn(&mut Recent) -> Option<T>) -> FsResult<T> {
        let recent = self.own.recent.take();
        let path = self.path(fd, path)?;
        if null::is_at(&path) {
            let mut known = Recent { path, is_link: false, stat: Some(null::stat()), hash: Some(null::hash()) };
            return Ok(half(&mut known).ok_or(ErrorCode::Io)?);
        }
        if let Some(mut recent) = recent
            && recent.answers(&path, follow)
            && let Some(known) = half(&mut recent)
        {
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
        let holds_no_file = Arc::strong_count(&self.own.open_count) == 1;
        if holds_no_file && !is_link {
            self.own.recent = Some(fresh);
        }
        Ok(asked)
    }

    fn writer(&mut self, fd: &Fd, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        if self.is_null(fd) {
            return Ok(self.table.push::<DynOutputStream>(Box::new(SinkOutputStream))?);
        }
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

impl preopens::Host for FilesystemView<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        if self.own.files.is_none() {
            return Ok(Vec::new());
        }
        Ok(vec![(retype(&self.table.push(Node::Folder(GuestPath::new("/")))?), "/".into())])
    }
}

impl types::Host for FilesystemView<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(&mut self, error: Resource<IoError>) -> wasmtime::Result<Option<ErrorCode>> {
        Ok(self.table.get(&error)?.downcast_ref::<Error>().map(error_code))
    }
}

impl types::HostDescriptor for FilesystemView<'_> {
    async fn open_at(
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
            mode: None,
        };
        if how.changes() {
            self.own.control.move_to_own_thread().await;
        }
        let path = self.path(&fd, &path)?;
        if null::is_at(&path) && !how.folder && !how.exclusive {
            return Ok(retype(&self.table.push(Node::Null)?));
        }
        let node = match self.disk()?.open(&path, how)? {
            Opened::File(file) => Node::File(Arc::new(self.own.count(file)?)),
            Opened::Folder => Node::Folder(path),
        };
        Ok(retype(&self.table.push(node)?))
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.own.recent = None;
        // Closing cannot fail in WASI, so content that cannot be saved ends the call.
        if let (Node::File(file), Some(files)) = (self.table.delete::<Node>(retype(&fd))?, &self.own.files) {
            files.publish(&file.inner).map_err(unsaved)?;
        }
        Ok(())
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        if self.is_null(&fd) {
            return Ok(self.table.push::<DynInputStream>(Box::new(ClosedInputStream))?);
        }
        let file = self.file(&fd)?.clone();
        Ok(self.table.push::<DynInputStream>(Box::new(Reader { file, offset }))?)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, Some(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, None)
    }

    async fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        if self.is_null(&fd) {
            return Ok((Vec::new(), true));
        }
        let bytes = read_at(self.file(&fd)?.inner.handle(), usize::try_from(length).unwrap_or(usize::MAX), offset)?;
        let at_end = bytes.is_empty() && length > 0;
        Ok((bytes, at_end))
    }

    async fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        if !self.is_null(&fd) {
            self.disk()?.write_at(&self.file(&fd)?.inner, &bytes, Some(offset))?;
        }
        Ok(bytes.len() as u64)
    }

    async fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        Ok(self.disk()?.set_size(&self.file(&fd)?.inner, size)?)
    }

    async fn set_times(&mut self, fd: Fd, accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        self.own.control.move_to_own_thread().await;
        self.own.recent = None;
        let times = timestamps(accessed, modified)?;
        match self.node(&fd)? {
            Node::File(file) if file.inner.writable => Ok(self.disk()?.set_file_times(&file.inner, &times)?),
            // The kernel would let an owner do this through a read-only descriptor, so the path is judged instead.
            Node::File(file) => Ok(self.disk()?.set_times(&file.inner.path, true, &times)?),
            Node::Folder(path) => Ok(self.disk()?.set_times(path, true, &times)?),
            Node::Null => Ok(()),
        }
    }

    async fn set_times_at(
        &mut self,
        fd: Fd,
        lookup: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        self.own.control.move_to_own_thread().await;
        let path = self.path(&fd, &path)?;
        Ok(self.disk()?.set_times(&path, follows(lookup), &timestamps(accessed, modified)?)?)
    }

    async fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        let folder = self.path(&fd, ".")?;
        let entries = self.disk()?.list(&folder)?;
        let listing: Listing = (folder, self.own.count(Box::new(entries) as _)?);
        Ok(retype(&self.table.push(listing)?))
    }

    async fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.own.control.move_to_own_thread().await;
        let path = self.path(&fd, &path)?;
        Ok(self.disk()?.make_dir(&path)?)
    }

    async fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.own.control.move_to_own_thread().await;
        let path = self.path(&fd, &path)?;
        Ok(self.disk()?.remove(&path, true)?)
    }

    async fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.own.control.move_to_own_thread().await;
        let path = self.path(&fd, &path)?;
        Ok(self.disk()?.remove(&path, false)?)
    }

    async fn rename_at(&mut self, fd: Fd, from: String, to_fd: Fd, to: String) -> FsResult<()> {
        self.own.control.move_to_own_thread().await;
        let from = self.path(&fd, &from)?;
        let to = self.path(&to_fd, &to)?;
        Ok(self.disk()?.rename(&from, &to)?)
    }

    async fn link_at(&mut self, fd: Fd, _: PathFlags, from: String, to_fd: Fd, to: String) -> FsResult<()> {
        let from = self.path(&fd, &from)?;
        let to = self.path(&to_fd, &to)?;
        Ok(self.disk()?.hard_link(&from, &to)?)
    }

    async fn symlink_at(&mut self, fd: Fd, target: String, path: String) -> FsResult<()> {
        self.own.control.move_to_own_thread().await;
        let target = checked(&target)?;
        let path = self.path(&fd, &path)?;
        Ok(self.disk()?.symlink(target.as_ref(), &path)?)
    }

    async fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        let path = self.path(&fd, &path)?;
        let target = self.disk()?.read_link(&path)?;
        Ok(target.into_os_string().into_string().map_err(|_| ErrorCode::IllegalByteSequence)?)
    }

    async fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        match self.node(&fd)? {
            Node::File(file) => Ok(descriptor_stat(Some(&Metadata::from_file(file.inner.handle())?))),
            Node::Folder(_) => self.look(&fd, ".", true, |recent| recent.stat.take()),
            Node::Null => Ok(null::stat()),
        }
    }

    async fn stat_at(&mut self, fd: Fd, lookup: PathFlags, path: String) -> FsResult<DescriptorStat> {
        self.look(&fd, &path, follows(lookup), |recent| recent.stat.take())
    }

    async fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        match self.node(&fd)? {
            Node::File(file) => Ok(file_identity(&Metadata::from_file(file.inner.handle())?)),
            Node::Folder(_) => self.look(&fd, ".", true, |recent| recent.hash.take()),
            Node::Null => Ok(null::hash()),
        }
    }

    async fn metadata_hash_at(&mut self, fd: Fd, lookup: PathFlags, path: String) -> FsResult<MetadataHashValue> {
        self.look(&fd, &path, follows(lookup), |recent| recent.hash.take())
    }

    async fn is_same_object(&mut self, a: Fd, b: Fd) -> wasmtime::Result<bool> {
        let Ok(a) = self.metadata_hash(a).await else { return Ok(false) };
        let Ok(b) = self.metadata_hash(b).await else { return Ok(false) };
        Ok((a.lower, a.upper) == (b.lower, b.upper))
    }

    async fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        Ok(match self.node(&fd)? {
            Node::File(_) => DescriptorType::RegularFile,
            Node::Folder(_) => DescriptorType::Directory,
            Node::Null => DescriptorType::CharacterDevice,
        })
    }

    async fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        Ok(match self.node(&fd)? {
            Node::File(file) if file.inner.writable => DescriptorFlags::READ | DescriptorFlags::WRITE,
            Node::File(_) => DescriptorFlags::READ,
            Node::Null => DescriptorFlags::READ | DescriptorFlags::WRITE,
            Node::Folder(_) => DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY,
        })
    }

    async fn sync(&mut self, fd: Fd) -> FsResult<()> {
        match self.node(&fd)? {
            Node::File(file) if file.inner.writable => Ok(self.disk()?.sync(&file.inner)?),
            _ => Ok(()),
        }
    }

    async fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.sync(fd).await
    }

    async fn advise(&mut self, fd: Fd, _: u64, _: u64, _: Advice) -> FsResult<()> {
        self.file(&fd).map(drop)
    }
}

impl types::HostDirectoryEntryStream for FilesystemView<'_> {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let (folder, entries) = self.table.get_mut::<Listing>(&retype(&stream))?;
        let Some(Entry { name, on_disk }) = entries.inner.next().transpose()? else { return Ok(None) };
        self.own.recent = on_disk.map(|(kind, file)| Recent {
            path: folder.join(&name),
            is_link: kind.is_symlink(),
            stat: None,
            hash: Some(identity(file)),
        });
        Ok(Some(DirectoryEntry { type_: descriptor_type(on_disk.map(|(kind, _)| kind)), name }))
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        Ok(self.table.delete::<Listing>(retype(&stream)).map(drop)?)
    }
}
