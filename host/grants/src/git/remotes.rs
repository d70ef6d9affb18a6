//! Which remotes a program may leave in a config. Git outside the sandbox will fetch from them, and push to them.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::config::{Name, Setting};
use super::pointers;
use super::verdict::{Verdict, shown};
use crate::Permit;

const KINDS: &str = "a remote must be an http, https or git URL, an ssh address of the user `git`, or an absolute path";

/// Where git expects a remote's name, it takes a URL or a path too.
pub(super) fn check_name_or_url(permit: &Permit, text: &[u8]) -> Verdict {
    if text == b"." || is_word(text, b"._-") { Ok(()) } else { check_url(permit, text) }
}

pub(super) fn check_url(permit: &Permit, url: &[u8]) -> Verdict {
    if let Some(path) = local_path(url) {
        return pointers::check_local_remote(permit, path);
    }
    let is_harmless = if http_server(url).is_some() {
        // A line break, plain or encoded, has made credential helpers answer for another server.
        url.iter().all(u8::is_ascii_graphic) && !url.windows(2).any(|pair| pair == b"%0")
    } else {
        // Under another user, ssh could reach the operator's own account, and so a repository of the program's.
        let starts = [&b"git://"[..], b"ssh://git@", b"git@"];
        let rest = starts.iter().find_map(|start| url.strip_prefix(*start));
        // Without a colon before the first slash, git reads a path. Two colons name a helper program.
        let first = url.split(|byte| *byte == b'/').next().unwrap_or_default();
        rest.is_some_and(|rest| is_word(rest, b"._-/:~+"))
            && first.contains(&b':')
            && !url.windows(2).any(|pair| pair == b"::")
    };
    if is_harmless { Ok(()) } else { Err(KINDS.into()) }
}

pub(super) fn check_push_url(permit: &Permit, url: &[u8]) -> Verdict {
    check_url(permit, url)?;
    let Some(path) = local_path(url).map(|path| Path::new(OsStr::from_bytes(path))) else { return Ok(()) };
    pointers::check_may_commit_to(permit, Path::new("/"), path)
}

fn local_path(url: &[u8]) -> Option<&[u8]> {
    Some(url.strip_prefix(b"file://").unwrap_or(url)).filter(|path| path.starts_with(b"/"))
}

/// Git takes the name of a remote that has no URL for a path in the work tree, which may be hidden, read-only or unguarded. `origin` is
/// let through for `git remote rename`, and since an owner types that name whatever the config says.
///
/// Unless `is_whole`, the URLs that `before` had may be yet to come.
pub(super) fn check_all_have_urls(before: &[Setting], after: &[Setting], is_whole: bool) -> Verdict {
    let (known, earlier_urls) = (names_without_url(before), names_with_url(before));
    let is_harmless = |name: &[u8]| name == b"origin" || (!is_whole && earlier_urls.contains(name));
    match names_without_url(after).difference(&known).find(|name| !is_harmless(name)) {
        Some(name) => Err(format!(
            "the remote {} would have no URL, so git would take it for a path. Give it one first; to rename it, add the new one and \
             remove the old",
            shown(name)
        )),
        None => Ok(()),
    }
}

fn names_without_url(settings: &[Setting]) -> HashSet<&[u8]> {
    let named = settings.iter().filter_map(|setting| match setting.split_name() {
        Name { section: "remote", subsection: Some(name), .. } => Some(name),
        Name { section: "branch", key: "remote" | "pushremote", .. }
        | Name { section: "remote", key: "pushdefault", .. } => Some(setting.value.as_deref().unwrap_or(b"true")),
        _ => None,
    });
    let with_url = names_with_url(settings);
    named.filter(|name| is_word(name, b"._-") && !with_url.contains(name)).collect()
}

fn names_with_url(settings: &[Setting]) -> HashSet<&[u8]> {
    let names = settings.iter().map(Setting::split_name).filter(|name| (name.section, name.key) == ("remote", "url"));
    names.filter_map(|name| name.subsection).collect()
}

/// In a partial clone, even `git status` fetches what is missing, and creel does not see those objects. A program may have pushed them
/// to any server that it can reach, and the owner's git must not be sent to any other.
///
/// Unless `is_whole`, a remote's URL may be yet to come.
pub(super) fn check_lazy_fetches(permit: &Permit, before: &[Setting], after: &[Setting], is_whole: bool) -> Verdict {
    // A guest's path means nothing to git outside. From a repository that lacks the same object, git would fetch without end.
    let is_local = |address: &[u8]| {
        let path = Path::new(OsStr::from_bytes(address.strip_prefix(b"file://").unwrap_or(address)));
        path.is_absolute() && permit.mounts.holding(&(permit.disk.trail)(path).real).is_none()
    };
    let is_harmless = |address: &[u8]| is_local(address) || (!is_whole && is_word(address, b"._-"));
    let known = lazy_addresses(before);
    match lazy_addresses(after).difference(&known).find(|address| !is_harmless(address)) {
        Some(address) => Err(format!(
            "in a partial clone, your git would fetch from {} unasked, and creel could not judge what it gets. Clone with --depth in \
             place of --filter, or in $HOME",
            shown(address)
        )),
        None => Ok(()),
    }
}

/// The URLs of the remotes from which git fetches missing objects, or the name of one that has none.
fn lazy_addresses(settings: &[Setting]) -> HashSet<&[u8]> {
    let mut names = HashSet::new();
    for setting in settings {
        names.extend(match setting.split_name() {
            Name { section: "remote", subsection, key: "promisor" | "partialclonefilter" } => subsection,
            Name { section: "extensions", subsection: None, key: "partialclone" } => setting.value.as_deref(),
            _ => None,
        });
    }
    let (mut addresses, mut without_url) = (HashSet::new(), names.clone());
    for setting in settings {
        if let Name { section: "remote", subsection: Some(name), key: "url" } = setting.split_name()
            && names.contains(name)
        {
            addresses.extend(setting.value.as_deref());
            without_url.remove(name);
        }
    }
    &addresses | &without_url
}

/// An HTTP or HTTPS URL up to its path.
pub(super) fn http_server(url: &[u8]) -> Option<&[u8]> {
    let rest = url.strip_prefix(b"https://").or_else(|| url.strip_prefix(b"http://"))?;
    let path_bytes = rest.iter().skip_while(|byte| **byte != b'/').count();
    url.get(..url.len() - path_bytes)
}

/// Whether `text` starts with a letter or digit, and goes on with those and `marks`.
fn is_word(text: &[u8], marks: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_alphanumeric)
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(byte))
}
