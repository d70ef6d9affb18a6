//! The shell's filesystem: the granted files, through `std::fs`.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use bashkit::{DirEntry, FileSystem, FileSystemExt, FileType, FsLimits, Metadata, Result, async_trait, normalize_path};

use crate::endless::ZERO;
use crate::lock::locked;
use crate::programs::{LINK_STAND_IN, is_venv_python};
use crate::script::ScriptState;

/// Bashkit handles redirects to and from it, but not a command that opens it.
const NULL: &str = "/dev/null";

pub struct Disk {
    pub script: ScriptState,
    /// WASI has no modes. Remembering them for one command lets `chmod +x run && ./run` work.
    modes: Mutex<HashMap<PathBuf, u32>>,
    chmod_used: AtomicBool,
    /// Bashkit redirects a streaming command by emptying the file and appending piece by piece. The pieces are
    /// gathered here until the next command, so that the file is replaced whole.
    redirects: Mutex<BTreeMap<PathBuf, Vec<Vec<u8>>>>,
}

impl Disk {
    pub fn new(script: ScriptState) -> Self {
        Self { script, modes: Mutex::default(), chmod_used: AtomicBool::new(false), redirects: Mutex::default() }
    }

    pub fn changed_modes(&self) -> bool {
        self.chmod_used.load(Relaxed)
    }

    pub fn before_command(&self, name: &str) -> Result<()> {
        self.chmod_used.fetch_or(name == "chmod", Relaxed);
        self.save_redirects()
    }

    pub fn save_redirects(&self) -> Result<()> {
        let mut redirects = locked(&self.redirects);
        while let Some(redirect) = redirects.first_entry() {
            self.save_redirect(redirect.key(), redirect.get())?;
            redirect.remove();
        }
        Ok(())
    }

    /// The files whose new content is lost if the script ends now.
    pub fn unsaved_redirects(&self) -> Vec<String> {
        locked(&self.redirects).keys().map(|path| path.display().to_string()).collect()
    }

    /// The command that wrote the pieces has been told that it succeeded, so a failure can only end the script.
    fn save_redirect(&self, path: &Path, pieces: &[Vec<u8>]) -> Result<()> {
        if pieces.is_empty() && fs::metadata(path).is_ok_and(|found| found.len() == 0) {
            return Ok(());
        }
        let written = self.write(path, File::options().write(true).create(true).truncate(true), pieces);
        written.map_err(|error| self.script.halt.because(format!("cannot write {}: {error}", path.display())))
    }

    /// Ends the script at a limit, or when someone else's change came between its read and its write.
    pub fn halt_if_fatal(&self, error: &io::Error, message: &str) {
        use ErrorKind::{Deadlock, QuotaExceeded, ResourceBusy, StorageFull};
        if matches!(error.kind(), Deadlock | QuotaExceeded | ResourceBusy | StorageFull) {
            self.script.halt.because(message);
        }
    }

    /// Runs `change`, unless the script has been ended.
    fn change<T>(&self, path: &Path, change: impl FnOnce() -> io::Result<T>) -> Result<T> {
        self.script.halt.check()?;
        Ok(change()
            .inspect_err(|error| self.halt_if_fatal(error, &format!("cannot change {}: {error}", path.display())))?)
    }

    fn write(&self, path: &Path, how: &OpenOptions, pieces: &[impl AsRef<[u8]>]) -> Result<()> {
        if pieces.iter().any(|piece| !piece.as_ref().is_empty()) {
            self.script.endless.check(&self.script.halt)?;
        }
        let mut file = self.change(path, || how.open(path))?;
        let written = pieces.iter().try_for_each(|piece| file.write_all(piece.as_ref()));
        written.map_err(|error| self.script.halt.because(format!("cannot write all of {}: {error}", path.display())))
    }

    /// Whether `path` is a link to one of the system's programs, which only programs can see.
    fn is_program_link(&self, path: &Path) -> bool {
        self.script.programs.is_some() && is_venv_python(path)
    }

    fn describe(&self, path: &Path, found: &fs::Metadata) -> Metadata {
        let is_script = path.extension().is_some_and(|extension| extension == "sh");
        let (file_type, mode) = match found.file_type() {
            kind if kind.is_dir() => (FileType::Directory, 0o755),
            kind if kind.is_symlink() => (FileType::Symlink, 0o777),
            _ => (FileType::File, if is_script { 0o755 } else { 0o644 }),
        };
        let mode = locked(&self.modes).get(path).copied().unwrap_or(mode);
        let modified = found.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        let redirects = locked(&self.redirects);
        let pieces = if redirects.is_empty() { None } else { redirects.get(&normalize_path(path)) };
        let size = pieces.map_or(found.len(), |pieces| pieces.iter().map(|piece| piece.len() as u64).sum());
        Metadata { file_type, size, mode, modified, created: modified }
    }
}

fn is_device(path: &Path) -> bool {
    path == Path::new(ZERO) || path == Path::new(NULL)
}

#[async_trait]
impl FileSystemExt for Disk {
    fn limits(&self) -> FsLimits {
        FsLimits::unlimited()
    }
}

#[async_trait]
impl FileSystem for Disk {
    async fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        // A link could give a redirect's file another name, so all are saved.
        self.save_redirects()?;
        if path == Path::new(ZERO) {
            return self.script.endless.read_zeros(&self.script.halt);
        }
        if self.is_program_link(path) {
            return Ok(LINK_STAND_IN.into());
        }
        let content = if path == Path::new(NULL) { Vec::new() } else { fs::read(path)? };
        self.script.after_read(path, &content)?;
        Ok(content)
    }

    async fn write_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        if path == Path::new(NULL) {
            return Ok(());
        }
        if content.is_empty() {
            // This gets the host's verdict, and empties nothing yet.
            self.change(path, || File::options().append(true).create(true).open(path))?;
            locked(&self.redirects).insert(normalize_path(path), Vec::new());
            return Ok(());
        }
        locked(&self.redirects).remove(&normalize_path(path));
        self.write(path, File::options().write(true).create(true).truncate(true), &[content])
    }

    async fn append_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        if path == Path::new(NULL) {
            return Ok(());
        }
        if let Some(pieces) = locked(&self.redirects).get_mut(&normalize_path(path)) {
            pieces.push(content.into());
            return Ok(());
        }
        self.write(path, File::options().append(true).create(true), &[content])
    }

    async fn mkdir(&self, path: &Path, recursive: bool) -> Result<()> {
        // Bashkit makes this folder before a command writes to `/dev/null`.
        if recursive && path == Path::new("/dev") {
            return Ok(());
        }
        self.change(path, || if recursive { fs::create_dir_all(path) } else { fs::create_dir(path) })
    }

    async fn remove(&self, path: &Path, recursive: bool) -> Result<()> {
        self.save_redirects()?;
        self.change(path, || match (fs::symlink_metadata(path)?.is_dir(), recursive) {
            (true, true) => fs::remove_dir_all(path),
            (true, false) => fs::remove_dir(path),
            (false, _) => fs::remove_file(path),
        })
    }

    async fn stat(&self, path: &Path) -> Result<Metadata> {
        if is_device(path) || self.is_program_link(path) {
            let modified = SystemTime::UNIX_EPOCH;
            let mode = if is_device(path) { 0o666 } else { 0o755 };
            return Ok(Metadata { file_type: FileType::File, size: 0, mode, modified, created: modified });
        }
        Ok(self.describe(path, &fs::metadata(path)?))
    }

    async fn lstat(&self, path: &Path) -> Result<Metadata> {
        Ok(self.describe(path, &fs::symlink_metadata(path)?))
    }

    async fn read_dir(&self, path: &Path) -> Result<Vec<DirEntry>> {
        let entry = |entry: std::io::Result<fs::DirEntry>| {
            let entry = entry?;
            let metadata = self.describe(&entry.path(), &entry.metadata()?);
            Ok(DirEntry { name: entry.file_name().to_string_lossy().into_owned(), metadata })
        };
        fs::read_dir(path)?.map(entry).collect()
    }

    async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(is_device(path) || fs::symlink_metadata(path).is_ok())
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.save_redirects()?;
        self.change(to, || fs::rename(from, to))
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        self.write_file(to, &self.read_file(from).await?).await
    }

    async fn symlink(&self, target: &Path, link: &Path) -> Result<()> {
        #[allow(deprecated, reason = "its replacement is not stable on WASI")]
        self.change(link, || fs::soft_link(target, link))
    }

    async fn read_link(&self, path: &Path) -> Result<PathBuf> {
        Ok(fs::read_link(path)?)
    }

    async fn chmod(&self, path: &Path, mode: u32) -> Result<()> {
        let before = self.describe(path, &fs::metadata(path)?).mode;
        locked(&self.modes).insert(path.into(), mode);
        // Commands such as `install` and `tar` set modes too. Those need a note only if they make a file executable.
        self.chmod_used.fetch_or(mode & !before & 0o111 != 0, Relaxed);
        Ok(())
    }

    async fn set_modified_time(&self, path: &Path, time: SystemTime) -> Result<()> {
        self.save_redirects()?;
        self.change(path, || File::open(path)?.set_modified(time))
    }
}
