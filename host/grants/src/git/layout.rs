//! What each name in a `.git` is to git. Every path here is folded, and lies below a mount.

use std::path::Path;

use creel_core::path::fold;

use super::guarded::Guarded;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Entry {
    /// A file that cannot steer git, or a folder on the way to one.
    Data,
    Guarded(Guarded),
    /// A hook, or a name that is not known.
    Refused,
}

/// Folders in which every name is a reference, an object or the like.
const DATA_FOLDERS: &str = "objects refs logs reftable rr-cache notes_merge_worktree lost-found";
/// Folders in which only some names are data.
const MIXED_FOLDERS: &str = "hooks info branches remotes worktrees rebase-merge rebase-apply sequencer lfs";
const DATA_FILES: &str = "head description packed-refs.new shallow gc.pid gc.log locked auto_merge \
    merge_msg merge_mode squash_msg edit_description notes_merge_partial notes_merge_ref \
    rebased-patches add_edit.patch addp-hunk-edit.diff replace_editobj maintenance";
const OTHER_REFERENCES: &str = "head auto_merge bisect_expected_rev notes_merge_partial notes_merge_ref";
/// The starts of names that end in a process id or in random letters.
const TEMPORARY_FILES: &str = "sharedindex_ shallow_ fast_import_crash_ git-interpret-trailers-";
/// The starts of the names of indexes that git keeps beside its own.
const OTHER_INDEXES: &str = "sharedindex. index.stash. next-index-";
const INFO_FILES: &str = "exclude sparse-checkout refs";
const LFS_FOLDERS: &str = "objects tmp cache logs incomplete bad";
const SEQUENCER_FILES: &str = "head abort-safety";
const REBASE_FILES: &str = "abort-safety allow_rerere_autoupdate amend author-script autostash cdate_is_adate \
    current-fixups dirtyindex done drop_redundant_commits dropped end final-commit git-rebase-todo.backup head-name \
    ignore_date info interactive keep keep_redundant_commits last message message-fixup message-squash messageid msg \
    msgnum next no-reschedule-failed-exec onto orig-head original-commit patch patch-merge-index quiet quoted-cr \
    rebasing applying refs-to-delete rerere-autoupdate reschedule-failed-exec rewritten rewritten-list \
    rewritten-pending scissors sign signoff squash-onto stopped-sha threeway update-refs utf8 verbose";

/// What `path` is, or `None` if it is not in a `.git`.
pub(crate) fn classify(path: &str) -> Option<Entry> {
    let names = names_in_git(path)?;
    // The owner's git would track such a folder by the id that its `HEAD` names, and git-lfs would read that object as its config.
    let is_named_like_lfs_config = path.rsplit('/').nth(names.len() + 1) == Some(".lfsconfig");
    Some(if is_named_like_lfs_config {
        Entry::Refused
    } else if names.is_empty() {
        Entry::Guarded(Guarded::GitFile)
    } else if names.contains(&".git") {
        Entry::Refused
    } else {
        in_git_folder(&names)
    })
}

/// Whether `path` is a folder whose names [`classify`] reads as those of a repository.
pub(super) fn is_git_folder(path: &str) -> bool {
    let Some(names) = names_in_git(path) else { return false };
    let is_named_so = match &names[..] {
        [] | ["worktrees", _] => true,
        ["modules", name @ ..] | ["worktrees", _, "modules", name @ ..] => is_submodule(name),
        _ => false,
    };
    is_named_so && !names.contains(&".git")
}

/// Whether the names below `modules` lead to a submodule's repository, or to a work tree of one. It cannot lie among another's
/// references or logs, where git outside writes what a program chooses.
fn is_submodule(names: &[&str]) -> bool {
    match names {
        [] => false,
        [_] => true,
        [_, "modules" | "worktrees", inner @ ..] => is_submodule(inner),
        [_, next, ..] => !lists(DATA_FOLDERS, next) && !lists(MIXED_FOLDERS, next) && is_submodule(&names[1..]),
    }
}

/// `git init` tries a link by the name of `t` and six random letters or digits.
pub(super) fn is_link_test(name: &str) -> bool {
    name.len() == 7 && name.starts_with('t') && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn names_in_git(path: &str) -> Option<Vec<&str>> {
    let mut names = path.split('/');
    names.find(|name| *name == ".git")?;
    Some(names.collect())
}

fn in_git_folder(names: &[&str]) -> Entry {
    match names {
        ["modules", rest @ ..] => in_modules(rest),
        ["worktrees", name, ..] if !makes_no_repository(&[], name) => Entry::Refused,
        ["worktrees", _] => Entry::Data,
        ["worktrees", _, "worktrees", ..] => Entry::Refused,
        ["worktrees", _, rest @ ..] => in_git_folder(rest),
        [folder @ .., name] => match guard(folder, name) {
            Some(kind) => Entry::Guarded(kind),
            None if !is_data(folder, name) => Entry::Refused,
            None if is_reference(names) => Entry::Guarded(Guarded::Reference),
            None => Entry::Data,
        },
        [] => Entry::Data,
    }
}

/// A submodule's name may hold slashes, and a program chooses it. So any folder in `modules` may be a repository's,
/// and any name may be a folder on the way to one.
fn in_modules(names: &[&str]) -> Entry {
    let may_be_reference = (0..names.len()).any(|start| is_reference(&names[start..]));
    let mut entry = if may_be_reference { Entry::Guarded(Guarded::Reference) } else { Entry::Data };
    for start in 0..names.len() {
        match &names[start..] {
            ["hooks", name] if name.ends_with(".sample") => entry = Entry::Guarded(Guarded::SampleHook),
            ["hooks", _, ..] | ["info", "grafts"] => return Entry::Refused,
            ["remotes" | "branches", _] => return Entry::Guarded(Guarded::RemoteFile),
            [folder @ .., name] => entry = guard(folder, name).map_or(entry, Entry::Guarded),
            [] => {}
        }
    }
    entry
}

/// The kind of the file `name` in `folder`, which is given from the top of a repository, if it is guarded.
pub(super) fn guard(folder: &[&str], name: &str) -> Option<Guarded> {
    Some(match (folder, name) {
        ([], "config" | "config.worktree") => Guarded::Config,
        ([], "commondir") => Guarded::CommonDir,
        ([], "gitdir") => Guarded::WorkTreeLink,
        ([], "index") => Guarded::Index,
        ([], _) if starts_with_one_of(OTHER_INDEXES, name) && !name.ends_with(".lock") => Guarded::Index,
        (["hooks"], _) if name.ends_with(".sample") => Guarded::SampleHook,
        (["info"], "attributes") => Guarded::Attributes,
        ([], "merge_rr") => Guarded::ConflictList,
        ([], "packed-refs") => Guarded::PackedReferences,
        ([], "merge_autostash") => Guarded::Autostash,
        (["reftable"], _) if !name.ends_with(".lock") => Guarded::ReferenceTable,
        (["objects", start], _) if is_hex(start, &[2]) && is_hex(name, &[38, 62]) => Guarded::LooseObject,
        (["objects", "pack"], _) if name.ends_with(".pack") => Guarded::Pack,
        (["objects", "pack"], _) if name.ends_with(".idx") => Guarded::PackIndex,
        (["objects", "pack"], "multi-pack-index") | (["pack", "multi-pack-index.d"], _) => Guarded::PackList,
        (["objects", "pack", "multi-pack-index.d"], _) => Guarded::PackList,
        (["objects", "pack"], _) if name.ends_with(".rev") || name.ends_with(".bitmap") => Guarded::Cache,
        (["objects", "info"], "commit-graph") => Guarded::Cache,
        (["objects", "info", "commit-graphs"] | ["info", "commit-graphs"], _) if is_part_of_a_split_graph(name) => {
            Guarded::Cache
        }
        (["objects", "info"], "alternates" | "http-alternates") => Guarded::Alternates,
        (["rebase-merge"], "git-rebase-todo") | (["sequencer"], "todo") => Guarded::Todo,
        (["rebase-merge" | "rebase-apply"], "strategy") => Guarded::Strategy,
        (["rebase-merge" | "rebase-apply"], "strategy_opts" | "gpg_sign_opt" | "apply-opt") => Guarded::ReplayArguments,
        (["sequencer"], "opts") => Guarded::SequencerOptions,
        _ => return None,
    })
}

fn is_part_of_a_split_graph(name: &str) -> bool {
    name == "commit-graph-chain" || name.ends_with(".graph")
}

/// Whether git may read the file with these names, from the top of a repository, as a reference.
pub(super) fn is_reference(names: &[&str]) -> bool {
    match names {
        ["refs", _, ..] => true,
        [name] => {
            let name = name.trim_end_matches(".lock");
            name.ends_with("_head") || lists(OTHER_REFERENCES, name)
        }
        _ => false,
    }
}

fn is_data(folder: &[&str], name: &str) -> bool {
    // Git writes `NAME.lock` and renames it. A lock is judged then, and only its maker may change it meanwhile.
    if name.ends_with(".lock") {
        let locked = name.trim_end_matches(".lock");
        return guard(folder, locked).is_some() || is_data(folder, locked);
    }
    // `sed -i`, the usual editor of a script, writes `sed` and six random letters beside the file, and renames that.
    let is_being_edited = name.len() == 9 && name.starts_with("sed");
    match folder {
        [] | ["info" | "rebase-merge"] if is_being_edited => true,
        [] => [DATA_FOLDERS, MIXED_FOLDERS, DATA_FILES].iter().any(|list| lists(list, name)) || is_passing_state(name),
        ["info"] => lists(INFO_FILES, name) || name.starts_with("refs_"),
        ["sequencer"] => lists(SEQUENCER_FILES, name),
        ["rebase-merge" | "rebase-apply"] => lists(REBASE_FILES, name) || name.bytes().all(|b| b.is_ascii_digit()),
        ["lfs"] => lists(LFS_FOLDERS, name),
        ["lfs", top, rest @ ..] => lists(LFS_FOLDERS, top) && makes_no_repository(rest, name),
        [top, rest @ ..] => lists(DATA_FOLDERS, top) && makes_no_repository(rest, name),
    }
}

/// A repository needs one of these two names. Without them, no folder of references can be taken for one.
pub(super) fn makes_no_repository(folder: &[&str], name: &str) -> bool {
    !folder.iter().chain([&name]).any(|name| matches!(*name, "objects" | "commondir"))
}

/// Whether `host` is a reference or a linked work tree whose name fails [`makes_no_repository`].
pub(crate) fn has_refused_name(host: &Path) -> bool {
    let folded = fold(host);
    let names = names_in_git(&folded).unwrap_or_default();
    match &names[..] {
        ["refs", folder @ .., name] => !makes_no_repository(folder, name.trim_end_matches(".lock")),
        ["worktrees", name] => !makes_no_repository(&[], name),
        _ => false,
    }
}

/// The files of a command that is under way, such as `MERGE_HEAD`.
fn is_passing_state(name: &str) -> bool {
    name.ends_with("_head")
        || name.ends_with("_editmsg")
        || name.starts_with("bisect_")
        || is_link_test(name)
        || starts_with_one_of(TEMPORARY_FILES, name)
}

fn is_hex(name: &str, lengths: &[usize]) -> bool {
    lengths.contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn starts_with_one_of(list: &str, name: &str) -> bool {
    list.split(' ').any(|start| name.starts_with(start))
}

/// The name that git will give to a file which it is writing under `name`. `git commit -p` locks a lock in its turn.
pub(super) fn locked_by(name: &str) -> Option<&str> {
    if name.ends_with(".lock") {
        return Some(name.trim_end_matches(".lock"));
    }
    if name == "packed-refs.new" {
        return Some("packed-refs");
    }
    name.starts_with("sharedindex_").then_some("sharedindex.0")
}

fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

/// Whether `path` is a `.git`, or lies in one.
pub fn is_in_git_folder(path: &Path) -> bool {
    names_in_git(&fold(path)).is_some()
}

/// The repository's own folder, if `git_folder` is its `worktrees/NAME`.
pub fn common_folder_of(git_folder: &Path) -> Option<&Path> {
    git_folder.parent().filter(|above| above.ends_with("worktrees"))?.parent()
}

/// Whether both paths lie at the same place in a `.git`, and so mean the same to git.
pub fn have_same_role(one: &Path, other: &Path) -> bool {
    let (one, other) = (fold(one), fold(other));
    names_in_git(&one).is_some_and(|names| Some(names) == names_in_git(&other))
}

/// Whether `path` is an object or a pack in a `.git`, or data that goes with those. A folder of any name can look like `objects`.
pub fn is_object_in_git_folder(path: &Path) -> bool {
    let holds_only_data = |entry| match entry {
        Entry::Data => true,
        Entry::Guarded(kind) => kind.holds_or_describes_objects(),
        Entry::Refused => false,
    };
    is_object(path) && classify(&fold(path)).is_some_and(holds_only_data)
}

/// Whether `path` looks like one of git's caches, be its repository bare or not.
pub fn is_cache(path: &Path) -> bool {
    let name = |levels_up| path.iter().rev().nth(levels_up).and_then(|name| name.to_str()).unwrap_or_default();
    guard(&[name(2), name(1)], name(0)) == Some(Guarded::Cache)
}

/// Whether `path` is where git writes an object, a pack or its index, before it gives that its name.
pub fn is_temporary_object(path: &Path) -> bool {
    let name = fold(path.file_name().unwrap_or_default());
    // Git streams a large object into `objects` itself, since it learns the id only at the end.
    let is_among_objects =
        |path: &Path| is_object(path) || path.parent().is_some_and(|above| above.ends_with("objects"));
    starts_with_one_of("tmp_obj_ tmp_pack_ tmp_idx_", &name) && is_among_objects(Path::new(&fold(path)))
}

/// Whether `path` is a folder in which git collects objects, before it moves all that it finds there into `objects`.
pub(super) fn is_quarantine(path: &Path) -> bool {
    let name = |path: &Path| fold(path.file_name().unwrap_or_default());
    // Before 2.35, git used the second name.
    starts_with_one_of("tmp_objdir- incoming-", &name(path))
        && path.parent().is_some_and(|above| name(above) == "objects")
}

/// Whether `path` looks like a file in a repository's `objects`, be it bare or not.
///
/// A hard link to there must fail, and not be made as a copy. Git copies when it cannot link, but gives up when a link
/// turns out to be another file.
pub fn is_object(path: &Path) -> bool {
    let names: Vec<&[u8]> = path.iter().map(|name| name.as_encoded_bytes()).collect();
    names.windows(3).any(|names| match names {
        [b"objects", b"pack" | b"info", _] => true,
        [b"objects", start @ [_, _], _] => start.iter().all(u8::is_ascii_hexdigit),
        _ => false,
    })
}
