//! Writes a home into an archive. Each path is opened through its folder's descriptor, so an agent that swaps a folder for
//! a link cannot have anything outside the home saved.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use creel_core::Home;
use flate2::Compression;
use flate2::write::GzEncoder;
use rustix::fs::{Mode, OFlags};
use tar::{Builder, EntryType, Header};

use super::format::{HOME, MANIFEST, MAX_PATH_BYTES, Manifest, STORE, is_left_out};

struct Writer<'a> {
    archive: Builder<GzEncoder<&'a File>>,
    home: &'a Home,
    warnings: Vec<String>,
}

struct OpenFolder {
    /// From the home.
    path: PathBuf,
    handle: File,
    /// Those that are still to be saved, the next one last.
    names: Vec<OsString>,
}

/// Returns its warnings.
pub(super) fn write(file: &File, manifest: &Manifest, snapshot: &Path, home: &Home) -> io::Result<Vec<String>> {
    let archive = Builder::new(GzEncoder::new(file, Compression::fast()));
    let mut writer = Writer { archive, home, warnings: Vec::new() };
    let (json, about) = (serde_json::to_vec_pretty(manifest)?, snapshot.metadata()?);
    let mut private = header(EntryType::Regular, &about);
    private.set_mode(0o600);
    private.set_size(json.len() as u64);
    writer.archive.append_data(&mut private, MANIFEST, &json[..])?;
    private.set_size(about.len());
    writer.archive.append_data(&mut private, Path::new(HOME).join(STORE), File::open(snapshot)?)?;
    writer.add_home()?;
    writer.archive.into_inner()?.finish()?;
    Ok(writer.warnings)
}

impl Writer<'_> {
    fn add_home(&mut self) -> io::Result<()> {
        let mut way_down = vec![OpenFolder::new(PathBuf::new(), handle_on(self.home.root(), OFlags::empty())?)?];
        while let Some(folder) = way_down.last_mut() {
            let Some(name) = folder.names.pop() else {
                way_down.pop();
                continue;
            };
            let path = folder.path.join(&name);
            match self.add(&through(&folder.handle).join(name), &path) {
                Ok(inner) => way_down.extend(inner),
                // It has been removed since its folder was listed.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    return Err(io::Error::other(format!("{}: {error}", self.home.root().join(path).display())));
                }
            }
        }
        Ok(())
    }

    /// Saves what is at `source` as the home's `path`. For a folder, its contents are left to the caller.
    fn add(&mut self, source: &Path, path: &Path) -> io::Result<Option<OpenFolder>> {
        let mut handle = handle_on(source, OFlags::NOFOLLOW)?;
        let mut about = handle.metadata()?;
        // Opening the store would release the locks that SQLite holds for this process.
        if path == Path::new(STORE) || is_left_out(path, about.is_dir()) {
            return Ok(None);
        }
        if path.as_os_str().len() > MAX_PATH_BYTES {
            // An agent can make such a path, which must not stop the backups.
            self.warnings
                .push(format!("{:.200}… is too long a path to restore, and was left out", path.to_string_lossy()));
            return Ok(None);
        }
        if about.is_symlink() && self.home.contents().any(|part| part == self.home.root().join(path)) {
            let dangling = |error| io::Error::other(format!("it is a link that cannot be followed: {error}"));
            handle = handle_on(source, OFlags::empty()).map_err(dangling)?;
            about = handle.metadata()?;
        }
        let name = Path::new(HOME).join(path);
        if about.is_dir() {
            let folder = OpenFolder::new(path.into(), handle)?;
            self.archive.append_data(&mut header(EntryType::Directory, &about), name, io::empty())?;
            return Ok(Some(folder));
        }
        if about.is_file() {
            self.add_file(File::open(through(&handle))?, path, &about)?;
        } else if about.is_symlink() {
            self.archive.append_link(&mut header(EntryType::Symlink, &about), name, source.read_link()?)?;
        } else if about.file_type().is_fifo() {
            self.archive.append_data(&mut header(EntryType::Fifo, &about), name, io::empty())?;
        } else {
            self.warnings.push(format!("{} is a socket or a device, and was left out", path.display()));
        }
        Ok(None)
    }

    /// What is added to the file meanwhile is left out.
    fn add_file(&mut self, file: File, path: &Path, about: &Metadata) -> io::Result<()> {
        let mut header = header(EntryType::Regular, about);
        header.set_size(about.len());
        let mut content = file.take(about.len());
        let padded = content.by_ref().chain(io::repeat(0)).take(about.len());
        self.archive.append_data(&mut header, Path::new(HOME).join(path), padded)?;
        if content.limit() > 0 {
            self.warnings.push(format!("{} shrank while it was read, so its copy ends in zeros", path.display()));
        }
        Ok(())
    }
}

impl OpenFolder {
    fn new(path: PathBuf, handle: File) -> io::Result<Self> {
        let entries = through(&handle).read_dir()?;
        let mut names = entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.sort_by(|a, b| b.cmp(a));
        Ok(Self { path, handle, names })
    }
}

/// It only names what is there, so a FIFO or a device is not opened.
fn handle_on(path: &Path, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(path, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into())
}

fn through(handle: &File) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}

/// For an entry with no content.
fn header(kind: EntryType, about: &Metadata) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(about.mode() & 0o777);
    header.set_uid(about.uid().into());
    header.set_gid(about.gid().into());
    header.set_mtime(about.mtime().try_into().unwrap_or(0));
    header.set_size(0);
    header
}
