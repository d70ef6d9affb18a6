//! The names in a tree.

use std::collections::BTreeSet;
use std::io;

use super::inflate::refuse;
use crate::git::lfs;
use crate::git::verdict::shown;

/// A folder of a million files has a tree of about this size.
const MAX_TREE_BYTES: u64 = 64 << 20;

/// The ids of the objects that trees name `.lfsconfig`.
pub type LfsConfigIds = BTreeSet<Vec<u8>>;

/// Each entry is a mode, a space, a name, a NUL and an id.
pub(super) fn check(mut tree: &[u8], id_size: usize, lfs_configs: &mut LfsConfigIds) -> io::Result<()> {
    while let Some(end) = tree.iter().position(|byte| *byte == 0) {
        let name = tree[..end].splitn(2, |byte| *byte == b' ').nth(1).unwrap_or_default();
        if matches!(name, b"." | b"..") || name.contains(&b'/') {
            return Err(refuse(format!(
                "it holds a tree that names {}, which is no plain name of a file",
                shown(name)
            )));
        }
        if name == lfs::CONFIG_NAME {
            lfs_configs.insert(tree[end + 1..].iter().take(id_size).copied().collect());
        }
        tree = tree.get(end + 1 + id_size..).unwrap_or_default();
    }
    Ok(())
}

pub(super) fn check_size(bytes: u64) -> io::Result<()> {
    if bytes > MAX_TREE_BYTES {
        return Err(refuse(format!("it holds a tree that is too large to judge: over {} MiB", MAX_TREE_BYTES >> 20)));
    }
    Ok(())
}
