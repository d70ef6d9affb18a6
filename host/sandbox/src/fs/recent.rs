//! What the disk has just said of one path.
//!
//! WASI's libc asks for a file's hash beside each `stat`, and for each entry of a listing. Answering those from the
//! look that was just taken spares a walk and a verdict each. As with a native `readdir`, a listing then gives a mount
//! point another identity than `stat` does.

use creel_core::path::GuestPath;
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorStat, MetadataHashValue};

/// `stat` and `hash` are each given once, and any other use of a path drops both.
pub struct Recent {
    pub path: GuestPath,
    /// Following the path would then give another file's answer.
    pub is_link: bool,
    pub stat: Option<DescriptorStat>,
    pub hash: Option<MetadataHashValue>,
}

impl Recent {
    pub fn answers(&self, path: &GuestPath, follow: bool) -> bool {
        self.path == *path && !(follow && self.is_link)
    }
}
