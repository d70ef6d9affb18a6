//! Backups of a home. `format` says what one holds.

mod format;
mod moving;
mod reading;
mod restoring;
mod saving;
mod writing;

pub use format::Report;
pub use restoring::restore;
pub(crate) use saving::save;
