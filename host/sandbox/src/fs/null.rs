//! `/dev/null`, which every guest that has files can use. It never reaches the disk.

use std::path::Path;

use creel_core::path::GuestPath;
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorStat, DescriptorType, MetadataHashValue};

use super::convert::{descriptor_stat, identity};

const PATH: &str = "/dev/null";

pub fn is_at(path: &GuestPath) -> bool {
    path.as_path() == Path::new(PATH)
}

pub fn stat() -> DescriptorStat {
    DescriptorStat { type_: DescriptorType::CharacterDevice, ..descriptor_stat(None) }
}

pub fn hash() -> MetadataHashValue {
    identity(PATH)
}
