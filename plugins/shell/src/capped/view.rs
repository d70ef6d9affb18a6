//! The calling shell's files, as a command in a shell of its own sees them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use bashkit::{
    DirEntry, FileSystem, FileSystemExt, FsLimits, Metadata, Result, StreamData, async_trait, normalize_path,
};

use crate::lock::locked;

/// Each shell keeps `/dev/fd` to itself, so the caller's process substitutions go by another name.
const DESCRIPTORS: &str = "/dev/fd/";
const CALLERS_DESCRIPTORS: &str = "/dev/pipe/";
/// The command's input. As a file, bashkit makes fewer copies of it.
pub const STDIN: &str = "/.stdin";

type Unsaved = (PathBuf, Vec<u8>);

pub struct View {
    stdin: Mutex<Vec<u8>>,
    files: Arc<dyn FileSystem>,
    /// If present, what the command writes waits here for [`Self::save`].
    unsaved: Option<Mutex<Vec<Unsaved>>>,
}

impl View {
    pub fn new(files: Arc<dyn FileSystem>, stdin: Option<&StreamData>, defers_writes: bool) -> Self {
        let stdin = Mutex::new(stdin.map(|input| input.as_bytes().to_vec()).unwrap_or_default());
        Self { stdin, files, unsaved: defers_writes.then(Mutex::default) }
    }

    /// `args`, with the caller's process substitutions under the names that they have here.
    pub async fn translate(&self, args: &[String]) -> Vec<String> {
        let mut translated = Vec::with_capacity(args.len());
        for arg in args {
            translated.push(match arg.rsplit_once(DESCRIPTORS) {
                Some((start, number)) if self.is_open(number).await => format!("{start}{CALLERS_DESCRIPTORS}{number}"),
                _ => arg.clone(),
            });
        }
        translated
    }

    async fn is_open(&self, number: &str) -> bool {
        number.parse::<u32>().is_ok_and(|number| number > 2)
            && self.files.exists(&Path::new(DESCRIPTORS).join(number)).await.unwrap_or(false)
    }

    pub async fn save(&self) -> std::result::Result<(), String> {
        let Some(unsaved) = &self.unsaved else { return Ok(()) };
        let unsaved = std::mem::take(&mut *locked(unsaved));
        // `sed` reads all its files before it edits one, so a second edit of a file would undo the first.
        let mut seen = HashSet::new();
        for (path, _) in &unsaved {
            if !seen.insert(normalize_path(path)) {
                return Err(format!("'{}' would be written twice, so nothing was; name it once", path.display()));
            }
        }
        for (path, content) in unsaved {
            let written = self.files.write_file(&path, &content).await;
            written.map_err(|error| format!("cannot write '{}': {error}", path.display()))?;
        }
        Ok(())
    }
}

fn callers(path: &Path) -> Cow<'_, Path> {
    path.strip_prefix(CALLERS_DESCRIPTORS).map_or(path.into(), |number| Path::new(DESCRIPTORS).join(number).into())
}

#[async_trait]
impl FileSystemExt for View {
    fn limits(&self) -> FsLimits {
        FsLimits::unlimited()
    }
}

#[async_trait]
impl FileSystem for View {
    async fn write_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        let Some(unsaved) = &self.unsaved else { return self.files.write_file(&callers(path), content).await };
        locked(unsaved).push((callers(path).into(), content.into()));
        Ok(())
    }

    async fn exists(&self, path: &Path) -> Result<bool> {
        // `sed -i` and `yq -i` look for a free temporary name, and write the file itself if they may not. The host
        // replaces that whole, and keeps its mode and links, with nothing to leave behind.
        if path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(".bashkit-")) {
            return Err(io::Error::from(io::ErrorKind::PermissionDenied).into());
        }
        self.files.exists(&callers(path)).await
    }

    async fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        if path == Path::new(STDIN) {
            return Ok(std::mem::take(&mut locked(&self.stdin)));
        }
        self.files.read_file(&callers(path)).await
    }

    async fn append_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        self.files.append_file(&callers(path), content).await
    }

    async fn mkdir(&self, path: &Path, recursive: bool) -> Result<()> {
        self.files.mkdir(path, recursive).await
    }

    async fn remove(&self, path: &Path, recursive: bool) -> Result<()> {
        self.files.remove(path, recursive).await
    }

    async fn stat(&self, path: &Path) -> Result<Metadata> {
        if path == Path::new(STDIN) {
            return Ok(Metadata::default());
        }
        self.files.stat(&callers(path)).await
    }

    async fn lstat(&self, path: &Path) -> Result<Metadata> {
        if path == Path::new(STDIN) {
            return Ok(Metadata::default());
        }
        self.files.lstat(&callers(path)).await
    }

    async fn read_dir(&self, path: &Path) -> Result<Vec<DirEntry>> {
        self.files.read_dir(path).await
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.files.rename(from, to).await
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        self.files.copy(from, to).await
    }

    async fn symlink(&self, target: &Path, link: &Path) -> Result<()> {
        self.files.symlink(target, link).await
    }

    async fn read_link(&self, path: &Path) -> Result<PathBuf> {
        self.files.read_link(path).await
    }

    async fn chmod(&self, path: &Path, mode: u32) -> Result<()> {
        self.files.chmod(path, mode).await
    }

    async fn set_modified_time(&self, path: &Path, time: SystemTime) -> Result<()> {
        self.files.set_modified_time(path, time).await
    }
}
