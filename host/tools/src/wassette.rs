//! Wassette's policy files, read as a component's needs. Whatever creel would not enforce is rejected.

use creel_core::Needs;
use creel_core::config::Access;
use creel_core::path::GuestPath;
use serde::Deserialize;
use serde::de::IgnoredAny;

const MAX_BYTES: usize = 64 << 10;
const MAX_PATH_BYTES: usize = 4096;
/// The YAML parser takes quadratic time in the depth of brackets, and an alias can repeat the whole file.
const MAX_BRACKETS_AND_STARS: usize = 500;

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error("a policy may have at most 64 KiB, and {MAX_BRACKETS_AND_STARS} brackets and stars")]
    TooLarge,
    #[error("creel cannot enforce it: {0}")]
    Shape(#[from] yaml_serde::Error),
    #[error("version {0} is not 1.x")]
    Version(String),
    #[error("creel cannot enforce permissions.{key} from a policy; {instead}")]
    Unenforced { key: String, instead: &'static str },
    #[error("{0:?} is not of the form fs:///absolute/path, without wildcards")]
    Uri(String),
    #[error("{0}")]
    Host(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    version: String,
    #[serde(default, rename = "description")]
    _description: Option<String>,
    permissions: Option<Permissions>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Permissions {
    storage: Option<Lists<Storage>>,
    network: Option<Lists<Network>>,
    environment: Option<Lists<IgnoredAny>>,
    resources: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lists<T> {
    allow: Option<Vec<T>>,
    deny: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Storage {
    uri: String,
    access: Vec<Access>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Network {
    host: String,
}

impl<T> Lists<T> {
    fn allowed(lists: Option<Self>, section: &str, instead_of_deny: &'static str) -> Result<Vec<T>, PolicyError> {
        match lists {
            Some(Self { deny: Some(deny), .. }) if !deny.is_empty() => {
                Err(unenforced(&format!("{section}.deny"), instead_of_deny))
            }
            lists => Ok(lists.and_then(|lists| lists.allow).unwrap_or_default()),
        }
    }
}

fn unenforced(key: &str, instead: &'static str) -> PolicyError {
    PolicyError::Unenforced { key: key.into(), instead }
}

pub(crate) fn needs(text: &str) -> Result<Needs, PolicyError> {
    if text.len() > MAX_BYTES || text.matches(['[', '{', '*']).count() > MAX_BRACKETS_AND_STARS {
        return Err(PolicyError::TooLarge);
    }
    let Policy { version, permissions, .. } = yaml_serde::from_str(text.trim_start_matches('\u{feff}'))?;
    if !version.starts_with("1.") {
        return Err(PolicyError::Version(version));
    }
    let Permissions { storage, network, environment, resources } = permissions.unwrap_or_default();
    if resources.is_some() {
        return Err(unenforced("resources", "use grants.plugins.<name>.limits"));
    }
    if !Lists::allowed(environment, "environment", "remove it")?.is_empty() {
        return Err(unenforced("environment", "put settings in plugins.entries.<name>.config, and keys in secrets"));
    }
    let mut needs = Needs::default();
    for Storage { uri, access } in Lists::allowed(storage, "storage", "use grants.hide or grants.readOnly")? {
        let path = uri.strip_prefix("fs://").unwrap_or_default().trim_end_matches("/**");
        if !path.starts_with('/') || path.contains('*') || path.len() > MAX_PATH_BYTES {
            return Err(PolicyError::Uri(uri));
        }
        if access.contains(&Access::Read) {
            needs.read.push(GuestPath::new(path));
        }
        if access.contains(&Access::Write) {
            needs.write.push(GuestPath::new(path));
        }
    }
    for Network { host } in Lists::allowed(network, "network", "remove it")? {
        let schemes: &[&str] = if host.contains("://") { &[""] } else { &["https://", "http://"] };
        for scheme in schemes {
            needs.net.push(format!("{scheme}{host}").parse().map_err(PolicyError::Host)?);
        }
    }
    Ok(needs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(permissions: &str) -> Result<Needs, String> {
        needs(&format!("\u{feff}version: \"1.0\"\r\ndescription: a\r\npermissions:\r\n  {permissions}\r\n"))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn allow_lists_become_needs() {
        let needs = policy(
            "{storage: {allow: [{uri: 'fs:///srv/a/**', access: [read]}], deny: []}, network: {allow: [{host: a.example}]}}",
        );
        let needs = serde_json::json!(needs.unwrap());
        assert_eq!(
            (&needs["read"][0], &needs["net"][0], &needs["write"]),
            (&"/srv/a".into(), &"https://a.example".into(), &serde_json::json!([]))
        );
    }

    #[test]
    fn aliases_cannot_multiply_a_policy() {
        let aliases = format!("network: {{allow: [&a {{host: a}}{}]}}", ", *a".repeat(1000));
        assert!(policy(&aliases).unwrap_err().contains("at most"));
    }

    #[test]
    fn what_would_not_be_enforced_is_rejected() {
        for permissions in [
            "network: {deny: [{host: a}]}",
            "network: {allow: [{cidr: 10.0.0.0/8}]}",
            "environment: {allow: [{key: A}]}",
            "resources: {memory: 5}",
            "network: {allow: [{host: a, methods: [GET]}]}",
            "network: {allow: {host: a}}",
            "storage: {allow: [{uri: 'fs:///a', access: read}]}",
        ] {
            assert!(policy(permissions).unwrap_err().contains("cannot enforce"), "{permissions}");
        }
    }
}
