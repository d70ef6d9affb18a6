//! References. Git checks a name when it makes one, and trusts what it reads back.

use std::collections::HashSet;
use std::path::Path;

use creel_core::path::fold;

use super::bare::lies_in_a_repositorys;
use super::guarded::Guarded;
use super::layout::makes_no_repository;
use super::verdict::{Verdict, shown};
use crate::Disk;

/// While this reference exists, a plain `git commit` checks out whatever it names.
pub const AUTOSTASH: &[u8] = b"MERGE_AUTOSTASH";
/// Git reads the object that such a reference names in place of another.
const REPLACE_REFS: &str = "refs/replace/";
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
        && !name.starts_with(REPLACE_REFS)
        && !name.contains(|character: char| character.is_ascii_control() || character == ' ')
        && name.split('/').all(is_plain)
}

/// Git looks in `packed-refs` for any reference that has no file. Any part of that file can be judged by itself.
pub(super) fn check_packed(part: &[u8]) -> Verdict {
    if part.windows(AUTOSTASH.len()).any(|bytes| bytes == AUTOSTASH) { refuse_autostash() } else { Ok(()) }
}

pub fn is_replace_ref(reference: &Path, disk: Disk) -> bool {
    lies_in_a_repositorys(REPLACE_REFS.trim_end_matches('/'), reference, &fold(reference), disk)
}

/// With a reference in `refs/replace/`, a program could swap one of the owner's trees, or show one commit while a push sends another.
pub(super) fn check_replaces_nothing(kind: Guarded, host: &Path, old: &[u8], new: &[u8], disk: Disk) -> Verdict {
    let listed = |packed| {
        let text = String::from_utf8_lossy(packed);
        let is_one = |line: &&str| line.split_ascii_whitespace().any(|word| word.starts_with(REPLACE_REFS));
        text.split('\n').filter(is_one).map(String::from).collect::<HashSet<_>>()
    };
    let adds_one = match kind {
        Guarded::Reference | Guarded::Head => !new.is_empty() && old != new && is_replace_ref(host, disk),
        Guarded::PackedReferences => !listed(new).is_subset(&listed(old)),
        _ => false,
    };
    if adds_one {
        Err("it would make your git read one object in place of another, as `git replace` does".into())
    } else {
        Ok(())
    }
}

pub(super) fn refuse_autostash() -> Verdict {
    Err("your next commit would check out what MERGE_AUTOSTASH names; use `git stash`, and merge or pull with --no-autostash".into())
}
