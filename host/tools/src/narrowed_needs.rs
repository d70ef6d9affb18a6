//! Gives a plugin less than it asks for, as the operator says at install.

use creel_core::Needs;
use creel_core::path::{GuestPath, within};

#[derive(Debug, thiserror::Error)]
pub enum NotNarrower {
    #[error("--{0} {1} is more than it asks for, and a flag can only narrow; `creel plugin inspect` shows its needs")]
    NotAskedFor(&'static str, String),
    #[error("it may write {0}, and so read it in spite of --read; narrow that too, with --write")]
    ReadsByWriting(GuestPath),
}

/// Each kind of need that `given` names takes the place of what the plugin `asked` for of that kind.
pub(crate) fn narrow(mut asked: Needs, given: &Needs) -> Result<Needs, NotNarrower> {
    let readable = [asked.read.as_slice(), &asked.write].concat();
    if let Some(path) = first_outside(&given.read, &readable) {
        return Err(NotNarrower::NotAskedFor("read", path.to_string()));
    }
    if let Some(path) = first_outside(&given.write, &asked.write) {
        return Err(NotNarrower::NotAskedFor("write", path.to_string()));
    }
    if let Some(name) = given.secrets.iter().find(|name| !asked.secrets.contains(name)) {
        return Err(NotNarrower::NotAskedFor("secret", name.clone()));
    }
    let mut net = Vec::new();
    for rule in &given.net {
        let narrowed: Vec<_> = asked.net.iter().filter_map(|asked| asked.narrowed_to(rule)).collect();
        if narrowed.is_empty() {
            return Err(NotNarrower::NotAskedFor("net", rule.to_string()));
        }
        net.extend(narrowed);
    }
    if !given.read.is_empty()
        && given.write.is_empty()
        && let Some(path) = first_outside(&asked.write, &given.read)
    {
        return Err(NotNarrower::ReadsByWriting(path.clone()));
    }
    replace_unless_empty(&mut asked.read, &given.read);
    replace_unless_empty(&mut asked.write, &given.write);
    replace_unless_empty(&mut asked.net, &net);
    replace_unless_empty(&mut asked.secrets, &given.secrets);
    Ok(asked)
}

fn first_outside<'a>(paths: &'a [GuestPath], bases: &[GuestPath]) -> Option<&'a GuestPath> {
    paths.iter().find(|path| !bases.iter().any(|base| within(path.as_path(), base.as_path())))
}

fn replace_unless_empty<T: Clone>(list: &mut Vec<T>, given: &[T]) {
    if !given.is_empty() {
        *list = given.to_vec();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn needs(needs: Value) -> Needs {
        serde_json::from_value(needs).unwrap()
    }

    #[test]
    fn a_network_rule_narrows_only_one_that_covers_it() {
        for (asked, given, is_narrower) in [
            ("*", "https://a.org", true),
            ("https://a.org", "*", false),
            ("https://a.org", "http://a.org", false),
            ("https://a.org", "https://a.org:444", false),
            ("https://a.org", "https://*.a.org", false),
            ("https://*.a.org", "https://a.org", false),
            ("https://*.a.org", "https://x.a.org/v1/**", true),
            ("https://*.a.org", "https://*.x.a.org", true),
            ("https://a.org/v1/**", "https://a.org/v1/x/*", true),
            ("https://a.org/v1/**", "https://a.org/v1x/**", false),
            ("https://a.org/v1/**", "https://a.org", false),
            ("https://a.org/*", "https://a.org", false),
            ("https://a.org/v1/*", "https://a.org/v1/x", true),
            ("https://a.org/v1/*", "https://a.org/v1/**", false),
        ] {
            let narrowed = narrow(needs(json!({ "net": [asked] })), &needs(json!({ "net": [given] })));
            assert_eq!(narrowed.ok(), is_narrower.then(|| needs(json!({ "net": [given] }))), "{asked} to {given}");
        }
    }

    #[test]
    fn narrowing_keeps_the_methods_and_the_kinds_that_it_does_not_name() {
        let with_url = |url: &str| needs(json!({ "read": ["/"], "net": [{ "url": url, "methods": ["GET"] }] }));
        let narrowed = narrow(with_url("*"), &needs(json!({ "net": ["https://a.org"] })));
        assert_eq!(narrowed.unwrap(), with_url("https://a.org"));
    }

    #[test]
    fn a_flag_that_would_widen_or_have_no_effect_is_refused() {
        let asked = || needs(json!({ "write": ["docs"], "secrets": ["a"] }));
        for (given, cause) in [
            (json!({ "read": ["src"] }), "--read /workspace/src is more"),
            (json!({ "write": ["/"] }), "--write / is more"),
            (json!({ "secrets": ["b"] }), "--secret b is more"),
            (json!({ "read": ["docs/api"] }), "in spite of --read"),
        ] {
            let error = narrow(asked(), &needs(given)).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
