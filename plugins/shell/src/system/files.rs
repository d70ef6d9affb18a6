//! Paths, and the files that they name.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use super::error::Result;
use super::stream::{Origin, OutputFile, Sink, Source};

/// `path` without `.` and `..`, judged by its spelling alone.
pub fn normalize(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            Component::CurDir => {}
            other => plain.push(other),
        }
    }
    plain
}

/// Where `path` leads. Names that do not exist yet are kept.
pub fn without_links(path: &Path) -> PathBuf {
    for above in path.ancestors() {
        if let (Ok(real), Ok(rest)) = (fs::canonicalize(above), path.strip_prefix(above)) {
            return normalize(&real.join(rest));
        }
    }
    path.into()
}

/// `name` inside `folder`, as a command shows it.
pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || folder.ends_with('/') { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

/// The last name as it was written, which may be `.` or `..`.
pub fn last_name(path: &str) -> &str {
    match path.trim_end_matches('/') {
        "" => &path[..path.len().min(1)],
        trimmed => trimmed.rsplit('/').next().unwrap_or_default(),
    }
}

/// What comes before the last name.
pub fn folder_name(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit_once('/').map(|(folder, _)| folder.trim_end_matches('/')) {
        Some("") | None if path.starts_with('/') => "/",
        folder => folder.unwrap_or("."),
    }
}

/// The names in a folder with their kinds, in byte order.
pub fn entries(folder: &Path) -> io::Result<Vec<(String, fs::FileType)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        entries.push((entry.file_name().to_string_lossy().into_owned(), entry.file_type()?));
    }
    entries.sort_by(|one, other| one.0.cmp(&other.0));
    Ok(entries)
}

pub fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub fn modified(found: &Metadata) -> jiff::Timestamp {
    found.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or_default()
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    #[allow(deprecated, reason = "its replacement is not stable on WASI")]
    fs::soft_link(target, link)
}

pub fn open(path: &Path) -> Result<Rc<Source>> {
    Ok(Source::new(match path.to_str() {
        Some("/dev/null") => Origin::Nothing,
        Some("/dev/zero") => Origin::Zeros,
        Some("/dev/random" | "/dev/urandom") => Origin::Random,
        _ => {
            let file = File::open(path)?;
            if file.metadata()?.is_dir() {
                return Err("Is a directory".into());
            }
            Origin::File(file)
        }
    }))
}

pub fn create(path: &Path, appends: bool) -> Result<Rc<Sink>> {
    if path == Path::new("/dev/null") {
        return Ok(Rc::new(Sink::Null));
    }
    let file = File::options().create(true).write(true).append(appends).truncate(!appends).open(path)?;
    Ok(Rc::new(Sink::File(OutputFile { file, path: path.into(), replaces: !appends, is_whole: true.into() })))
}

pub fn is_device(path: &Path) -> bool {
    matches!(path.to_str(), Some("/dev/null" | "/dev/zero" | "/dev/random" | "/dev/urandom"))
}

/// Whether `path` is a venv's link to the system's Python. Following it, or asking where it leads, would be refused.
pub fn is_venv_python(path: &Path) -> bool {
    let Some(folder) = path.parent().filter(|folder| folder.ends_with("bin")) else { return false };
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"))
        && !is_system(path)
        && path.is_symlink()
        && folder.with_file_name("pyvenv.cfg").exists()
}

/// Only programs can see these folders.
pub fn is_system(path: &Path) -> bool {
    ["/usr", "/bin", "/sbin"].iter().any(|folder| path.starts_with(folder))
}

pub fn random() -> u64 {
    getrandom::u64().unwrap_or_default()
}
