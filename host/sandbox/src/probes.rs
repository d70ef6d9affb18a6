//! Which refused looks at a path explain a call's failure.
//!
//! Tools look for many files that they can do without, such as settings in each folder above their own. Advice to grant
//! those would send the reader the wrong way.

use creel_core::path::{TMP, WORKSPACE, below};
use creel_grants::Refusal;

/// Those that the result names. Failing that, those that the caller asked for, or else the only one if the result
/// speaks of a denial.
pub(crate) fn that_mattered(probes: Vec<Refusal>, result: &str, arguments: &str) -> Vec<Refusal> {
    if probes.is_empty() {
        return probes;
    }
    let named_in = |text| -> Vec<Refusal> { probes.iter().filter(|probe| is_named(probe, text)).cloned().collect() };
    let (reported, asked_for) = (named_in(result), named_in(arguments));
    if !reported.is_empty() {
        reported
    } else if probes.len() == 1 && result.to_ascii_lowercase().contains("permission denied") {
        probes
    } else {
        asked_for
    }
}

fn is_named(probe: &Refusal, text: &str) -> bool {
    let path = probe.tried.split_once(' ').map_or("", |(_verb, path)| path);
    let name = path.rsplit('/').next().unwrap_or_default();
    // The working folder is not known, so a relative path is told by its end. Outside the usual ones, it must climb.
    let is_near = [WORKSPACE, TMP].iter().any(|folder| below(path, folder).is_some());
    let is_in_a_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let is_in_a_path = |c: char| is_in_a_name(c) || "./".contains(c);
    !name.is_empty()
        && text.match_indices(name).any(|(at, _)| {
            let (before, after) = (&text[..at], &text[at + name.len()..]);
            // A full stop may end a sentence.
            if after.strip_prefix('.').unwrap_or(after).starts_with(is_in_a_name) {
                return false;
            }
            let folder = &path[..path.len() - name.len()];
            if before.strip_suffix(folder).is_some_and(|rest| !rest.ends_with(is_in_a_path)) {
                return true;
            }
            let way_length = before.chars().rev().take(path.len()).take_while(|c| is_in_a_path(*c)).map(char::len_utf8);
            let way = &before[before.len() - way_length.sum::<usize>()..];
            let rest = way.trim_start_matches("./").trim_start_matches("../");
            (is_near || way.contains("../")) && !way.starts_with('/') && folder.ends_with(&format!("/{rest}"))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(paths: &[&str], result: &str, arguments: &str) -> Vec<String> {
        let probes = paths.iter().map(|path| Refusal::new(format_args!("read {path}"), "host", "", None)).collect();
        that_mattered(probes, result, arguments).into_iter().map(|probe| probe.tried).collect()
    }

    #[test]
    fn a_path_is_named_whole_or_relatively_and_never_by_a_likeness() {
        for (path, text, is_named) in [
            ("/etc/hosts", "ls: cannot access '/etc/hosts'", true),
            ("/etc/hosts", "There is no /etc/hosts.", true),
            ("/etc", "cannot make /etc/app/settings", true),
            ("/srv/my notes/龙虾", "/srv/my notes/龙虾: no", true),
            ("/etc/hosts", "../etc/hosts: no", true),
            ("/workspace/app/.env", "stat: .env: no", true),
            ("/workspace/app/.env", "stat: ./app/.env: no", true),
            ("/workspace/app/.env", "other/.env and prod.env", false),
            ("/conftest.py", "conftest.py:3: in /workspace/conftest.py", false),
            ("/usr/local/bin/git", "git: command not found", false),
            ("/etc/hosts", "/etc/hosts.allow", false),
        ] {
            assert_eq!(!shown(&[path], text, "").is_empty(), is_named, "{path} in {text}");
        }
    }

    #[test]
    fn a_failure_that_names_no_path_shows_what_was_asked_for_or_the_one_thing_denied() {
        let paths = ["/pytest.ini", "/srv/a"];
        assert_eq!(shown(&paths, "1 failed", "{}"), [""; 0]);
        assert_eq!(shown(&paths, "[exit code 1]", "test -f /pytest.ini"), ["read /pytest.ini"]);
        assert_eq!(shown(&paths, "Permission denied (os error 2)", "{}"), [""; 0]);
        assert_eq!(shown(&paths[1..], "Permission denied (os error 2)", "{}"), ["read /srv/a"]);
    }
}
