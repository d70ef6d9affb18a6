//! Reads blobs from a repository's own objects, by their ids.

use std::collections::BTreeSet;
use std::path::Path;

use creel_core::path::GuestPath;
use creel_grants::git::objects::{Bytes, PackReader, read_loose_blob};
use creel_grants::git::{Guarded, common_folder_of};

use super::error::Result;
use super::files::Files;
use super::git_bytes::{FileContent, with_other_extension};
use crate::layers::View;

/// A search for blobs that git would read as guarded files.
pub(super) struct BlobSearch<'a> {
    pub files: &'a Files,
    /// The ids that have not been found yet.
    pub missing: BTreeSet<Vec<u8>>,
    /// A blob that is too large to judge as this kind stays missing.
    pub kind: Guarded,
    pub asked: &'a GuestPath,
    /// Gets the content of each blob that is found.
    pub judge: &'a dyn Fn(&[u8]) -> Result,
}

impl BlobSearch<'_> {
    pub fn look_in_folder(&mut self, view: View<'_>, objects: &Path) -> Result {
        self.look_among_loose(view, objects)?;
        let packs = objects.join("pack");
        let names = view.names_in(&packs)?;
        for index in names.iter().map(|name| packs.join(name)).filter(|file| file.extension() == Some("idx".as_ref())) {
            let pack = FileContent::at(view, &with_other_extension(&index, "pack"))?;
            self.look_in_pack([&pack, &FileContent::at(view, &index)?])?;
        }
        Ok(())
    }

    pub fn look_in_pack(&mut self, pack_and_index: [&FileContent; 2]) -> Result {
        let Some(id_size) = self.missing.first().map(Vec::len) else { return Ok(()) };
        let (files, asked, most_bytes) = (self.files, self.asked, self.kind.judged_bytes() as u64);
        let [pack, index] = pack_and_index.map(|file| files.reader_of(file));
        let Some(reader) = files.refuse_if_invalid(PackReader::new(&pack, &index, id_size), asked)? else {
            return Ok(());
        };
        self.judge_found(|id| files.refuse_if_invalid(reader.blob(id, most_bytes), asked))
    }

    fn look_among_loose(&mut self, view: View<'_>, objects: &Path) -> Result {
        let (files, asked, most_bytes) = (self.files, self.asked, self.kind.judged_bytes() as u64);
        self.judge_found(|id| {
            let name = hex::encode(id);
            let Some((folder, rest)) = name.split_at_checked(2) else { return Ok(None) };
            let file = FileContent::at(view, &objects.join(folder).join(rest))?;
            let file = files.reader_of(&file);
            if file.size() == 0 {
                Ok(None)
            } else {
                files.refuse_if_invalid(read_loose_blob(&file, id, most_bytes), asked)
            }
        })
    }

    fn judge_found(&mut self, find: impl Fn(&[u8]) -> Result<Option<Vec<u8>>>) -> Result {
        for id in self.missing.clone() {
            if let Some(content) = find(&id)? {
                (self.judge)(&content)?;
                self.missing.remove(&id);
            }
        }
        Ok(())
    }
}

/// The folder that has the objects and the config. It is another one for a linked work tree.
pub(super) fn repository_of(git_folder: &Path) -> &Path {
    common_folder_of(git_folder).unwrap_or(git_folder)
}
