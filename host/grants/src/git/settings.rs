//! Which settings of a repository a program may add, change or drop.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use creel_core::path::fold;

use super::config::{Name, OFF, Setting, parse};
use super::verdict::{Verdict, shown};
use super::{config_lines, lfs, pointers, remotes};
use crate::Permit;

/// By section, the keys whose value git takes as a switch, a number, a mode or plain text. None names a program, a
/// file or a server.
const PLAIN: [(&str, &str); 29] = [
    ("am", "threeway"),
    ("apply", "whitespace"),
    ("author", "name email"),
    ("branch", "autosetupmerge autosetuprebase sort"),
    ("checkout", "defaultremote guess"),
    ("commit", "cleanup"),
    ("committer", "name email"),
    (
        "core",
        "abbrev autocrlf bare commitgraph compression eol filemode ignorecase logallrefupdates longpaths \
         multipackindex precomposeunicode preloadindex quotepath repositoryformatversion safecrlf sparsecheckout \
         sparsecheckoutcone symlinks whitespace",
    ),
    ("diff", "algorithm colormoved context mnemonicprefix noprefix renamelimit renames"),
    ("extensions", "objectformat relativeworktrees worktreeconfig"),
    ("fetch", "prune prunetags recursesubmodules writecommitgraph"),
    ("format", "signoff"),
    ("gc", "auto autodetach autopacklimit"),
    ("http", "lowspeedlimit lowspeedtime postbuffer version"),
    ("index", "version"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion"),
    ("log", "date decorate follow"),
    ("maintenance", "auto autodetach"),
    ("merge", "conflictstyle ff renamelimit renames"),
    ("pack", "compression depth threads window windowmemory"),
    ("pull", "ff rebase"),
    ("push", "autosetupremote default followtags"),
    ("rebase", "autosquash updaterefs"),
    ("rerere", "autoupdate enabled"),
    ("status", "branch short"),
    ("submodule", "active recurse"),
    ("tag", "sort"),
    ("user", "email name useconfigonly"),
];

/// As [`PLAIN`], for sections with a subsection.
const PLAIN_IN_SUBSECTION: [(&str, &str); 4] = [
    ("branch", "description gh-merge-base github-pr-base-branch github-pr-owner-number merge rebase vscode-merge-base"),
    ("lfs", "access locksverify"),
    ("remote", "fetch gh-resolved partialclonefilter promisor prune skipdefaultupdate skipfetchall tagopt"),
    ("submodule", "active branch fetchrecursesubmodules ignore shallow"),
];

const NOT_LISTED: &str =
    "it is not among the git settings that are known to be harmless. For one command, use `git -c`";

/// Settings that are not harmless must come through as they were, in their order. `host` is the config.
pub(super) fn check(permit: &Permit, host: &Path, old: &[u8], new: &[u8]) -> Verdict {
    let (before, after) = parse_both(old, new)?;
    let objection = |setting| Some((setting, judge(permit, host, setting).err()?));
    let mut fixed = before.iter().filter_map(objection);
    let known: HashSet<&Setting> = before.iter().collect();
    for (setting, why) in after.iter().filter_map(objection) {
        // The same content is judged when its folder moves, and that changes where a relative work tree lies.
        let is_moved = old == new && setting.name == b"core.worktree";
        if !known.contains(setting) || is_moved {
            return Err(cannot_set(setting, &why));
        }
        match fixed.next() {
            Some((kept, _)) if kept == setting => {}
            Some((lost, _)) => return Err(cannot_drop(lost)),
            None => return Err(format!("a program may not repeat {}: {why}", shown(&setting.name))),
        }
    }
    if let Some((lost, _)) = fixed.next() {
        return Err(cannot_drop(lost));
    }
    config_lines::check(old, new)?;
    check_work_tree_stays_fixed(&before, &after)?;
    remotes::check_lazy_fetches(permit, &before, &after, true)?;
    remotes::check_all_have_urls(&before, &after, true)?;
    check_credentials_stay(&before, after.iter().filter(|setting| !known.contains(setting)))
}

/// For the first part of a config that git is still writing, and which so may lack settings of the old one.
pub(super) fn check_partial_lock(permit: &Permit, host: &Path, old: &[u8], new: &[u8]) -> Verdict {
    let (before, after) = parse_both(old, new)?;
    let known: HashSet<&Setting> = before.iter().collect();
    let added = after.iter().filter(|setting| !known.contains(setting));
    for setting in added.clone() {
        judge(permit, host, setting).map_err(|why| cannot_set(setting, &why))?;
    }
    config_lines::check(old, new)?;
    check_work_tree_stays_fixed(&before, &after)?;
    remotes::check_lazy_fetches(permit, &before, &after, false)?;
    remotes::check_all_have_urls(&before, &after, false)?;
    check_credentials_stay(&before, added)
}

/// Whether git runs its hooks in another folder once a config goes from `old` to `new`.
pub fn moves_work_tree(old: &[u8], new: &[u8]) -> bool {
    let [before, after] = [old, new].map(|config| {
        let mut settings = parse(config).unwrap_or_default();
        settings.retain(|setting| {
            matches!(&setting.name[..], b"core.worktree" | b"core.bare" | b"extensions.worktreeconfig")
        });
        settings
    });
    before != after
}

/// The values of `core.worktree` in a config.
pub fn work_trees_set(config: &[u8]) -> Vec<PathBuf> {
    let settings = parse(config).unwrap_or_default().into_iter().filter(|setting| setting.name == b"core.worktree");
    settings.filter_map(|setting| Some(OsStr::from_bytes(&setting.value?).into())).collect()
}

/// With `extensions.worktreeConfig`, each linked work tree resolves the shared `core.worktree` from its own folder.
pub fn shares_work_tree_setting(config: &[u8]) -> bool {
    shares_work_tree(&parse(config).unwrap_or_default())
}

fn shares_work_tree(settings: &[Setting]) -> bool {
    let has = |name: &[u8]| settings.iter().any(|setting| setting.name == name);
    has(b"core.worktree") && has(b"extensions.worktreeconfig")
}

fn check_work_tree_stays_fixed(before: &[Setting], after: &[Setting]) -> Verdict {
    if shares_work_tree(after) && !shares_work_tree(before) {
        return Err("a program may not set both core.worktree and extensions.worktreeConfig in one config".into());
    }
    Ok(())
}

fn parse_both(old: &[u8], new: &[u8]) -> Result<(Vec<Setting>, Vec<Setting>), String> {
    let before = parse(old).map_err(|why| format!("the git config that is there cannot be judged: {why}"))?;
    let after = parse(new).map_err(|why| format!("the new git config cannot be judged: {why}"))?;
    Ok((before, after))
}

fn cannot_set(setting: &Setting, why: &str) -> String {
    format!("a program may not set {}: {why}", shown(&setting.name))
}

fn cannot_drop(setting: &Setting) -> String {
    format!("a program may not remove or move {}, a git setting that it could not have made", shown(&setting.name))
}

fn judge(permit: &Permit, host: &Path, setting: &Setting) -> Verdict {
    let Name { section, subsection, key } = setting.split_name();
    let value = setting.value.as_deref().unwrap_or(b"true");
    let one_of = |words: &str| {
        // Git reads a switch in any letter case.
        let is_same =
            |word: &str| word.as_bytes() == value || (words == OFF && word.as_bytes().eq_ignore_ascii_case(value));
        let is_listed = words.split(' ').any(is_same);
        if is_listed { Ok(()) } else { Err(format!("its harmless values are: {}", words.replace(' ', ", "))) }
    };
    if lfs::is_misread(setting) {
        return Err("git-lfs would take a part of it for another setting".into());
    }
    // The rules for remotes look at several settings together, which must so be in one file.
    if (section == "remote" || key == "partialclone") && fold(host).ends_with(".worktree") {
        return Err("a remote belongs in the repository's own config".into());
    }
    if let ("remote", Some(name)) = (section, subsection) {
        // Git takes the name of a remote that has no URL for its URL.
        remotes::check_name_or_url(permit, name)
            .map_err(|why| format!("name it with letters, digits and ._- alone, or else {why}"))?;
    }
    match (section, subsection, key) {
        ("advice" | "color", _, _) => Ok(()),
        ("remote" | "submodule", Some(_), "url") => remotes::check_url(permit, value),
        ("remote", Some(_), "pushurl") => remotes::check_push_url(permit, value),
        // With `updateInstead`, a push would check files out.
        ("receive", None, "denycurrentbranch") => one_of("refuse warn ignore true false"),
        ("branch", Some(_), "remote" | "pushremote")
        | ("remote", None, "pushdefault")
        | ("extensions", None, "partialclone") => remotes::check_name_or_url(permit, value),
        ("submodule", Some(_), "update") => one_of("checkout rebase merge none"),
        ("extensions", None, "refstorage") => one_of("files reftable"),
        ("core", None, "fsmonitor") => one_of("false"),
        ("commit" | "tag", None, "gpgsign") => one_of(OFF),
        // With these, git outside would copy the names or the lines of hidden files into the `.git`.
        ("commit", None, "verbose") | ("core", None, "untrackedcache") => one_of(OFF),
        ("merge" | "pull" | "rebase", None, "autostash") => one_of(OFF),
        ("status", None, "showuntrackedfiles") => one_of("no normal"),
        // With these, an index does not spell its paths out.
        ("core", None, "splitindex") | ("index", None, "sparse") => one_of(OFF),
        ("core", None, "worktree") => pointers::check_work_tree(permit, host.parent().unwrap_or(host), value),
        _ => {
            let table: &[_] = if subsection.is_some() { &PLAIN_IN_SUBSECTION } else { &PLAIN };
            let is_plain = table.iter().any(|(name, keys)| *name == section && keys.split(' ').any(|one| one == key));
            if is_plain { Ok(()) } else { Err(NOT_LISTED.into()) }
        }
    }
}

/// Where the config hands a credential to whichever server is asked, a program may name no new server.
fn check_credentials_stay<'a>(before: &[Setting], added: impl Iterator<Item = &'a Setting>) -> Verdict {
    let goes_to_any_server = |setting: &&Setting| match (&setting.name[..], setting.value.as_deref()) {
        (b"http.extraheader", Some([_, ..])) => true,
        // Git's own helpers look a credential up by its server. A shell command may not.
        (b"credential.helper", Some([b'!', ..])) => true,
        _ => false,
    };
    let Some(credential) = before.iter().find(goes_to_any_server) else { return Ok(()) };
    let servers = |setting: &Setting| {
        let texts = [setting.split_name().subsection, setting.value.as_deref()];
        texts.into_iter().flatten().filter_map(remotes::http_server).map(<[u8]>::to_vec).collect::<Vec<_>>()
    };
    let is_remote_url = |setting: &&Setting| matches!(setting.split_name().key, "url" | "pushurl");
    let known: HashSet<Vec<u8>> = before.iter().filter(is_remote_url).flat_map(servers).collect();
    for setting in added {
        if servers(setting).iter().any(|server| !known.contains(server)) {
            let (name, credential) = (shown(&setting.name), shown(&credential.name));
            return Err(format!("a program may not set {name}: git would send {credential} to a new server"));
        }
    }
    Ok(())
}
