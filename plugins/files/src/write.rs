//! Replacing whole files.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use creel_sdk::Result;

use crate::{about, encoding};

/// How often a change is worked out anew, when someone else changes the file between its read and its write.
pub const MAX_ATTEMPTS: u32 = 100;

/// Create or replace a file, and any folders above it.
#[creel_sdk::tool]
pub fn write(path: String, content: String, encoding: Option<String>) -> Result<String> {
    let bytes = encoding::encode_new(&content, encoding::named(encoding.as_deref())?);
    let bytes = bytes.map_err(|why| format!("{path}: {why}. Nothing was written"))?;
    check_quota(bytes.len())?;
    replace(Path::new(&path), &bytes).map_err(about(&path))?;
    Ok(format!("Wrote {} bytes to {path}", bytes.len()))
}

/// Refuses before anything is written.
pub fn check_quota(bytes: usize) -> Result<()> {
    if bytes as u64 > creel_sdk::context().write_bytes {
        return Err(
            format!("writing {bytes} bytes would pass the limit grants.limits.writeMb; nothing was written").into()
        );
    }
    Ok(())
}

/// Opens new content for a file. The host puts it in the file's place, whole, once it is closed or synced.
fn replace(path: &Path, content: &[u8]) -> io::Result<File> {
    let mut file = match File::create(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            File::create(path)
        }
        opened => opened,
    }?;
    file.write_all(content)?;
    Ok(file)
}

/// Replaces a file that the call has read. Unlike closing, syncing can report that someone else changed it since.
pub fn save(path: &Path, content: &[u8]) -> io::Result<()> {
    replace(path, content)?.sync_all()
}

/// Whether the host turned a change back because someone else's came first.
pub fn was_overtaken(error: &io::Error) -> bool {
    error.kind() == ErrorKind::ResourceBusy
}
