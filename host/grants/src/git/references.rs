//! References. Git checks a name when it makes one, and trusts what it reads back.

use creel_core::path::fold;

use super::layout::makes_no_repository;
use super::verdict::{Verdict, shown};

/// While this reference exists, a plain `git commit` checks out whatever it names.
pub const AUTOSTASH: &[u8] = b"MERGE_AUTOSTASH";
/// What `HEAD` names while a clone is under way.
const NO_BRANCH_YET: &str = "refs/heads/.invalid";

/// A commit writes to the file that a symbolic reference names, wherever that is. `start` is at most `judged_bytes` long.
pub(super) fn check(start: &[u8], judged_bytes: usize) -> Verdict {
    let Some(rest) = start.strip_prefix(b"ref:") else { return Ok(()) };
    let name = rest.strip_prefix(b" ").unwrap_or(rest).trim_ascii_end();
    let folded = fold(&*String::from_utf8_lossy(name));
    if start.len() < judged_bytes && (folded == NO_BRANCH_YET || is_plain_name(&folded)) {
        return Ok(());
    }
    Err(format!("{} is no plain name below refs/, and git would write to the file that it names", shown(name)))
}

fn is_plain_name(name: &str) -> bool {
    let is_plain = |part: &str| {
        let is_special = part.ends_with(".lock") || part.as_bytes().eq_ignore_ascii_case(AUTOSTASH);
        !part.is_empty() && !part.starts_with('.') && !is_special && makes_no_repository(&[], part)
    };
    name.starts_with("refs/")
        && !name.contains(|character: char| character.is_ascii_control() || character == ' ')
        && name.split('/').all(is_plain)
}

/// Git looks in `packed-refs` for any reference that has no file. Any part of that file can be judged by itself.
pub(super) fn check_packed(part: &[u8]) -> Verdict {
    if part.windows(AUTOSTASH.len()).any(|bytes| bytes == AUTOSTASH) { refuse_autostash() } else { Ok(()) }
}

pub(super) fn refuse_autostash() -> Verdict {
    Err("your next commit would check out what MERGE_AUTOSTASH names; use `git stash`, not `merge --autostash`".into())
}
