//! An object's id, which is the hash of its type, size and content.

use std::io;

use sha1::Digest as _;
use sha2::Digest as _;

use super::inflate::refuse;

pub(super) enum Hasher {
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
}

impl Hasher {
    pub fn plain(id_size: usize) -> Self {
        let is_sha1 = id_size == sha1::Sha1::output_size();
        if is_sha1 { Self::Sha1(sha1::Sha1::new()) } else { Self::Sha256(sha2::Sha256::new()) }
    }

    /// For the content of an object of this `kind`, such as `tree`.
    pub fn new(id_size: usize, kind: &str, size: u64) -> Self {
        let mut hasher = Self::plain(id_size);
        hasher.add(format!("{kind} {size}\0").as_bytes());
        hasher
    }

    pub fn add(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(hasher) => hasher.update(bytes),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }

    fn finish(self) -> Vec<u8> {
        match self {
            Self::Sha1(hasher) => hasher.finalize().to_vec(),
            Self::Sha256(hasher) => hasher.finalize().to_vec(),
        }
    }

    pub fn is(self, hash: &[u8]) -> bool {
        self.finish() == hash
    }

    /// A repack reuses a delta on whichever object has the id of its base. With a false id, the delta of a file could so become a tree.
    pub fn check_is(self, id: &[u8]) -> io::Result<()> {
        if self.is(id) { Ok(()) } else { Err(refuse("it holds an object under a false id")) }
    }
}

pub(super) fn check_id(id: &[u8], kind: &str, content: &[u8]) -> io::Result<()> {
    let mut hasher = Hasher::new(id.len(), kind, content.len() as u64);
    hasher.add(content);
    hasher.check_is(id)
}

pub fn blob_id(id_size: usize, content: &[u8]) -> Vec<u8> {
    let mut hasher = Hasher::new(id_size, "blob", content.len() as u64);
    hasher.add(content);
    hasher.finish()
}

/// What git puts at the end of a file with this `content`.
pub fn checksum(id_size: usize, content: &[u8]) -> Vec<u8> {
    let mut hasher = Hasher::plain(id_size);
    hasher.add(content);
    hasher.finish()
}
