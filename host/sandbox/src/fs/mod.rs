//! The only filesystem that guests have, and the one through which the host reads a workspace.
//!
//! Every operation first finds the host path that it would really touch, after links, and has that path judged.
//! It then acts on one name in one open folder, and follows no link, so the verdict cannot be raced.
//!
//! `files` holds a call's state. The operations are layered on it, each using only those before it: `quota`,
//! `resolve`, `look`, `write`, `replace`, `open`, `change`, `rename`, and last `whole` for the host and `wasi` for guests.

mod change;
mod convert;
mod disk;
mod error;
mod file;
mod files;
mod hold;
mod lock;
mod look;
mod open;
mod quota;
mod recent;
mod rename;
mod replace;
mod resolve;
mod streams;
mod usage;
mod versions;
mod wasi;
mod whole;
mod write;

pub use disk::{DISK, trail};
pub use error::{Error, Result};
pub use files::Files;
pub use look::Entry;
pub use open::Open;
pub(crate) use wasi::{Filesystem, FilesystemView, replace_in};
