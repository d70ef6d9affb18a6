//! What goes into a message beside the words that were typed: stdin, and attached files.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use creel_admin::Upload;
use creel_runtime::Error;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};

use crate::outcome::Result;
use crate::output::note;

/// The most that the runtime takes in one message.
pub const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_ATTACHED_BYTES: usize = 64 << 20;
const MAX_ATTACHMENTS: usize = 32;

/// The message of `creel run`: its words, then stdin if that was asked for. The words `-` stand for stdin.
pub fn text(words: Option<String>, with_stdin: bool) -> Result<String> {
    let words = words.unwrap_or_default();
    if words == "-" {
        return read_stdin();
    }
    if !with_stdin {
        return Ok(words);
    }
    let input = read_stdin()?;
    if words.is_empty() {
        return Ok(input);
    }
    if input.trim().is_empty() {
        note("stdin was empty, so the message goes alone.");
        return Ok(words);
    }
    Ok(format!("{words}\n\n{input}"))
}

fn read_stdin() -> Result<String> {
    let unusable = |why: &str| Error::Usage(format!("stdin {why}; save it to a file, and pass that with --attach"));
    let bytes = read_up_to(io::stdin(), MAX_TEXT_BYTES);
    let bytes = bytes.map_err(|error| Error::Usage(format!("cannot read stdin: {error}")))?;
    let text = String::from_utf8(bytes.ok_or_else(|| unusable("holds more than a message's 1 MiB"))?);
    let text = text.ok().filter(|text| !text.contains('\0')).ok_or_else(|| unusable("is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Whether stdin is a file or a pipe that has, or may yet get, something to read. Nothing is read, since a loop such as
/// `while read` may need it.
pub fn has_unread_stdin() -> bool {
    let stdin = io::stdin();
    let has_bytes = || rustix::io::ioctl_fionread(&stdin).is_ok_and(|count| count > 0);
    let is_open = || poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default())) == Ok(0);
    match fstat(&stdin).map(|about| FileType::from_raw_mode(about.st_mode)) {
        // In this order, bytes that arrive between the two looks are seen.
        Ok(FileType::Fifo) => is_open() || has_bytes(),
        Ok(FileType::RegularFile | FileType::Socket) => has_bytes(),
        _ => false,
    }
}

/// Reads one more file for a message that has `others` already.
pub fn attachment(path: &Path, others: &[Upload]) -> Result<Upload> {
    let unusable = |why: &dyn std::fmt::Display| Error::Usage(format!("cannot attach {}: {why}", path.display()));
    if others.len() >= MAX_ATTACHMENTS {
        return Err(unusable(&format!("a message takes at most {MAX_ATTACHMENTS} files; put more in the workspace")));
    }
    let room = MAX_ATTACHED_BYTES - others.iter().map(|other| other.bytes.len()).sum::<usize>();
    let bytes = File::open(path).and_then(|file| read_up_to(file, room)).map_err(|error| unusable(&error))?;
    let bytes = bytes.ok_or_else(|| unusable(&"a message's files may hold 64 MiB in all; put it in the workspace"))?;
    Ok(Upload { name: path.file_name().unwrap_or_default().to_string_lossy().into(), bytes })
}

/// A path as it was typed, or as a terminal quotes it when a file is dropped on it.
pub fn typed_path(typed: &str) -> PathBuf {
    let as_it_is = expand_home(typed);
    if as_it_is.exists() {
        return as_it_is;
    }
    let quoted = ['\'', '"'].into_iter().find_map(|quote| typed.strip_prefix(quote)?.strip_suffix(quote));
    expand_home(&quoted.map_or_else(|| typed.replace('\\', ""), |inside| inside.replace(r"'\''", "'")))
}

pub fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// `None` if there is more than `most`.
fn read_up_to(source: impl Read, most: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    source.take(most as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= most).then_some(bytes))
}
