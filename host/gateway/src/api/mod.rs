//! creel's own routes, by subject.

pub mod conversation;
pub mod messages;
pub mod oversight;
pub mod parameters;
pub mod sessions;
