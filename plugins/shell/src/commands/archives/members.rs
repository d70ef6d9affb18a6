//! Where an archive's members go.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use crate::system::error::{About, Result};
use crate::system::files::{create, symlink};
use crate::system::stream::Sink;
use crate::system::writer::Writer;

/// Unpacks into one folder, and never beside it.
pub struct Destination {
    folder: PathBuf,
    /// Each link and its target. The host makes a link only to a file that exists, so links come last.
    links: Vec<(PathBuf, String)>,
}

impl Destination {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, links: Vec::new() }
    }

    pub fn path(&self, name: &str) -> Result<PathBuf> {
        let mut path = self.folder.clone();
        for component in Path::new(name).components() {
            match component {
                Component::ParentDir => return Err(format!("{name}: a member's name may not hold '..'").into()),
                Component::Normal(part) => path.push(part),
                _ => {}
            }
        }
        Ok(path)
    }

    pub fn make_folder(&self, name: &str) -> Result {
        fs::create_dir_all(self.path(name)?).about(name)
    }

    /// Makes the folders above it. A link that has the name is replaced, rather than written through.
    fn prepare(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name)?;
        path.parent().filter(|folder| !folder.is_dir()).map_or(Ok(()), fs::create_dir_all).about(name)?;
        if path.is_symlink() {
            fs::remove_file(&path).about(name)?;
        }
        Ok(path)
    }

    pub fn create(&self, name: &str) -> Result<Writer> {
        Ok(Writer::whole_or_nothing(create(&self.prepare(name)?, false).about(name)?))
    }

    pub fn add_link(&mut self, name: &str, target: String) -> Result {
        self.links.push((self.prepare(name)?, target));
        Ok(())
    }

    pub fn make_links(self) -> impl Iterator<Item = Result> {
        self.links.into_iter().map(|(path, target)| symlink(Path::new(&target), &path).about(path.display()))
    }
}

pub fn close(output: Writer, modified: Option<SystemTime>) -> Result {
    output.finish()?;
    if let (Sink::File(output), Some(time)) = (&**output.sink(), modified) {
        output.file.set_modified(time)?;
    }
    Ok(())
}
