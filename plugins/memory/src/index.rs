//! The vectors of texts that have been embedded before: a cache in `/data`, which only this plugin sees.
//!
//! It holds no text, and a vector is found only by the hash of a text that the caller has just read. So it tells a session
//! nothing about the notes that are hidden from it.
//!
//! Searches run side by side, so no file is ever changed. A search writes a new one, and removes those that it has read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};

use crate::embedder::{Settings, Vector};

/// A new layout of the files gets a new number, and so starts afresh.
const FORMAT: u32 = 1;
/// How often the folder is listed again, because another search has replaced a file in it.
const ATTEMPTS: usize = 5;

pub type Hash = u128;
/// The path of a note, and a text in it.
pub type Place = (String, Hash);

pub struct Index {
    folder: PathBuf,
    /// The end of a file's name, which tells the model that made it.
    extension: String,
    files: Vec<PathBuf>,
    places: BTreeSet<Place>,
    vectors: HashMap<Hash, Vector>,
    has_new_vectors: bool,
}

impl Index {
    pub fn load(settings: &Settings) -> Result<Self> {
        let Settings { model, endpoint, workspace_id } = settings;
        let mut index = Self {
            folder: Path::new("/data").join(workspace_id),
            extension: format!("{:x}", hash(&format!("{FORMAT} {endpoint} {model}"))),
            files: Vec::new(),
            places: BTreeSet::new(),
            vectors: HashMap::new(),
            has_new_vectors: false,
        };
        std::fs::create_dir_all(&index.folder)?;
        for _ in 0..ATTEMPTS {
            match index.read_files() {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => return result.map(|()| index),
            }
        }
        Ok(index)
    }

    pub fn get(&self, text: Hash) -> Option<&Vector> {
        self.vectors.get(&text)
    }

    pub fn insert(&mut self, text: Hash, vector: Vector) {
        self.vectors.insert(text, vector);
        self.has_new_vectors = true;
    }

    /// Keeps the vectors of `places`, which are all that the notes that were `read` hold, and those of hidden notes.
    pub fn save(&self, mut places: BTreeSet<Place>, read: &HashSet<&str>) -> Result<()> {
        let mut unread: HashSet<&str> = self.places.iter().map(|(path, _)| path.as_str()).collect();
        let is_gone =
            |path: &str| std::fs::metadata(path).is_err_and(|error| error.kind() != ErrorKind::PermissionDenied);
        unread.retain(|path| !read.contains(path) && !is_gone(path));
        places.extend(self.places.iter().filter(|(path, _)| unread.contains(path.as_str())).cloned());
        places.retain(|(_, text)| self.vectors.contains_key(text));
        let is_tidy = self.files.len() <= 1 && self.files.iter().all(|file| self.is_of_this_model(file));
        if is_tidy && !self.has_new_vectors && places == self.places {
            return Ok(());
        }
        let mut bytes = Vec::new();
        for (path, text) in &places {
            let vector: Vec<u8> = self.vectors[text].iter().map(|value| value.cast_unsigned()).collect();
            for field in [path.as_bytes(), &text.to_le_bytes(), &vector] {
                bytes.extend((field.len() as u32).to_le_bytes());
                bytes.extend(field);
            }
        }
        let unique = RandomState::new().hash_one(());
        std::fs::write(self.folder.join(format!("{unique:x}.{}", self.extension)), bytes)?;
        for file in &self.files {
            // Another search may have removed it.
            let _ = std::fs::remove_file(file);
        }
        Ok(())
    }

    fn is_of_this_model(&self, file: &Path) -> bool {
        file.extension().is_some_and(|extension| *extension == *self.extension)
    }

    fn read_files(&mut self) -> Result<()> {
        self.files.clear();
        for entry in self.folder.read_dir()? {
            let file = entry?.path();
            if self.is_of_this_model(&file) {
                let bytes = std::fs::read(&file)?;
                let mut rest = bytes.as_slice();
                while let Some((place, vector)) = take_record(&mut rest) {
                    self.vectors.insert(place.1, vector);
                    self.places.insert(place);
                }
            }
            self.files.push(file);
        }
        Ok(())
    }
}

/// `None` at the end of the file, or where it is damaged.
fn take_record(rest: &mut &[u8]) -> Option<(Place, Vector)> {
    let path = String::from_utf8(take_field(rest)?.into()).ok()?;
    let text = Hash::from_le_bytes(take_field(rest)?.try_into().ok()?);
    Some(((path, text), take_field(rest)?.iter().map(|byte| byte.cast_signed()).collect()))
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
    rest.split_off(..length as usize)
}

/// FNV-1a, which stays the same from one release to the next.
pub fn hash(text: &str) -> Hash {
    const BASIS: Hash = 0x6c62_272e_07bb_0142_62b8_2175_6295_c58d;
    const PRIME: Hash = (1 << 88) + 0x13b;
    text.bytes().fold(BASIS, |hash, byte| (hash ^ Hash::from(byte)).wrapping_mul(PRIME))
}
