//! The verdict on git's objects. Git trusts the names in a tree, as it does those in an index.
//!
//! With `..` in the tree of `HEAD`, `git commit .` would store a file from outside the work tree, and a diff would run git in
//! a repository there. Git does not compare a tree with its id when it reads one, so every tree is judged, whatever refers to it.
//!
//! Each check fails with [`std::io::ErrorKind::InvalidData`] to refuse, and passes on any error of reading.

mod delta;
mod id;
mod inflate;
mod loose;
mod pack;
mod pack_entry;
mod pack_index;
mod packed_blob;
mod pairing;
mod tree;

pub use id::blob_id;
pub(super) use id::checksum;
pub use inflate::Bytes;
pub use loose::{check_loose_object, read_loose_blob};
pub use pack::check_pack;
pub use pack_index::{check_index_size, index_lists};
pub use packed_blob::PackReader;
pub use pairing::{check_are_a_pair, check_checksum};
pub use tree::LfsConfigIds;
