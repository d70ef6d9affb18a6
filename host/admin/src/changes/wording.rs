//! Changes in a few words.

use creel_core::ChangeKind;
use creel_core::text::{counted, listed};
use creel_sandbox::changes::Review;

use super::subject::ReviewedSession;

/// Such as `3 files (2 added, 1 deleted) and a .git`.
pub fn tally(review: &Review) -> String {
    let mut kinds = Vec::new();
    for kind in [ChangeKind::Added, ChangeKind::Modified, ChangeKind::Deleted] {
        if let count @ 1.. = review.files.iter().filter(|file| file.kind() == kind).count() {
            kinds.push(format!("{count} {kind}"));
        }
    }
    let files = format!("{} ({})", counted(review.files.len(), "file"), listed(&kinds));
    match (kinds.is_empty(), review.has_git_changes) {
        (true, false) => "no files".into(),
        (true, true) => "a .git".into(),
        (false, false) => files,
        (false, true) => format!("{files} and a .git"),
    }
}

pub(super) fn after_request(subject: &ReviewedSession, review: &Review) -> String {
    let (files, see) = (tally(review), subject.command("changes"));
    if subject.draft.is_some() {
        let [merge, discard] = ["merge", "discard"].map(|verb| subject.command(verb));
        format!("The draft changes {files}. `{see}` shows it, `{merge}` applies it, and `{discard}` drops it.")
    } else {
        format!("Changed {files}. `{see}` shows how, and `{}` takes it back.", subject.command("undo"))
    }
}
