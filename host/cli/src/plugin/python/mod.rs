//! creel's own Python: building it, and `creel python`.

mod building;
mod library;

pub use building::build;
pub use library::{Packages, packages};
