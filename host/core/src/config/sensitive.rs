//! Which parts of a credential are masked.
//!
//! A masked value is replaced in all text, so masking a home folder or a model's name garbles results. Yet a secret
//! may stand under any name. So what comes from a variable is masked unless it is known to be harmless.

use std::path::Path;

use url::Url;

use super::env;

/// A shorter key is a dummy, such as `ollama`, and masking that word would mangle text.
pub(super) const MIN_KEY_BYTES: usize = 8;
/// Longer dummies, which are commonly given to servers that need no key.
const DUMMY_KEYS: &str = "lm-studio lmstudio not-needed ollama-local placeholder sk-no-key-required";

/// What test databases are given. Masking one hides nothing, and damages every download that holds the word.
const STOCK_PASSWORDS: &str = "changeit changeme dummy-key minioadmin password postgres postgresql rabbitmq";
/// Variables that describe the machine and its user.
const SYSTEM_VARIABLES: &str =
    "HOME PATH PWD USER LOGNAME HOSTNAME SHELL EDITOR TERM COLORTERM TMPDIR TZ LANG LANGUAGE NO_PROXY no_proxy";
const SYSTEM_PREFIXES: &str = "LC_ XDG_ GIT_AUTHOR_ GIT_COMMITTER_";
/// The last words of variables that choose among public values, such as `AWS_REGION`.
const SETTING_WORDS: &str = "level locale mode model region title version";
/// A name that holds one of these announces a secret, unless it is part of one of the words below.
const SECRET_STEMS: &str = "auth cookie credential key pass secret signature token";
const HARMLESS_WORDS: &str = "author bypass keyboard passthrough tokenizers";

/// What the config says that a credential is.
#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    /// An entry of `secrets`.
    Secret,
    /// A provider's key, or a login.
    Key,
    /// A header or a process's variable of this name, which may or may not be a secret.
    Named(&'a str),
}

/// The texts to mask. `Bearer ${KEY}` may be echoed with or without its prefix, so it gives both.
pub(super) fn parts(template: &str, role: Role<'_>, lookup: impl Fn(&str) -> Option<String>) -> Vec<String> {
    let mut parts = Vec::new();
    // An unset variable must not keep those after it from being masked.
    let mut is_complete = true;
    let whole = env::expand(template, |variable| {
        let value = lookup(variable);
        match &value {
            Some(value) if is_harmless(variable, value.trim(), role) => {}
            Some(value) => parts.push(value.trim().to_string()),
            None => is_complete = false,
        }
        Some(value.unwrap_or_default())
    });
    if let (Ok(whole), true) = (whole, is_complete) {
        let whole = whole.trim();
        let is_secret = match role {
            Role::Secret => true,
            Role::Key => !lists(DUMMY_KEYS, whole),
            Role::Named(name) => !parts.is_empty() || is_written_secret(name, template, whole),
        };
        if is_secret {
            parts.push(whole.into());
        }
    }
    if !matches!(role, Role::Secret) {
        parts.retain(|part| part.len() >= MIN_KEY_BYTES);
    }
    if matches!(role, Role::Named(_)) {
        parts.retain(|part| !lists(DUMMY_KEYS, part) && !lists(STOCK_PASSWORDS, part));
    }
    parts
}

/// Whether the value of a header or variable, as another program's config holds it, is probably a secret.
pub fn looks_secret(name: &str, value: &str) -> bool {
    is_written_secret(name, value, value)
}

/// Whether a variable's value is known to be no secret by itself.
fn is_harmless(variable: &str, value: &str, role: Role<'_>) -> bool {
    if lists(SYSTEM_VARIABLES, variable) {
        return true;
    }
    match role {
        Role::Secret => false,
        Role::Key => lists(DUMMY_KEYS, value),
        Role::Named(_) if is_path_list(value) => true,
        Role::Named(name) if announces_secret(name) || announces_secret(variable) || holds_token(value) => false,
        Role::Named(_) => {
            let last_word = variable.rsplit('_').next().unwrap_or_default();
            // Only here, after the tests for a secret: ssh passes on `LC_*`, so people put keys in those too.
            let describes_user = SYSTEM_PREFIXES.split(' ').any(|prefix| variable.starts_with(prefix));
            describes_user || lists(SETTING_WORDS, &last_word.to_ascii_lowercase()) || is_server_address(value)
        }
    }
}

/// Whether the text that the config itself holds for a header or variable is a secret. `whole` is `template`, expanded.
fn is_written_secret(name: &str, template: &str, whole: &str) -> bool {
    let written = env::expand(template, |_| Some(" ".into())).unwrap_or_default();
    if written.trim().is_empty() || is_path_list(whole) {
        return false;
    }
    let holds_login = Url::parse(whole).is_ok_and(|url| url.password().is_some());
    announces_secret(name) || holds_token(&written) || holds_login
}

fn announces_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(['_', '-']).filter(|word| !lists(HARMLESS_WORDS, word));
    words.any(|word| SECRET_STEMS.split(' ').any(|stem| word.contains(stem)))
}

/// Whether `text` has a run of letters and digits that is more likely generated than a word.
fn holds_token(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
        let is_mixed = run.contains(|c: char| c.is_ascii_digit()) && run.contains(|c: char| c.is_ascii_alphabetic());
        run.len() >= 24 || (run.len() >= 12 && is_mixed)
    })
}

/// Whether `value` is a path on this machine, or several joined by `:`. A key in base64 may begin with `/` too.
fn is_path_list(value: &str) -> bool {
    value.split(':').all(|text| {
        let path = Path::new(text);
        let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) && !holds_token(text);
        let starts_here = path.ancestors().any(|folder| folder.parent().is_some() && folder.exists());
        path.is_absolute() && (path.exists() || (is_plain && starts_here))
    })
}

/// Whether `value` is a URL with nothing in it but a server and an API's version. A webhook's path is its secret.
fn is_server_address(value: &str) -> bool {
    let Ok(url) = Url::parse(value) else { return false };
    let Some(path) = url.as_str().strip_prefix(&url.origin().ascii_serialization()) else { return false };
    path.split('/').all(|segment| matches!(segment, "" | "api" | "v1" | "v2" | "v3" | "v4" | "v1beta"))
}

fn lists(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(role: Role<'_>, template: &str, value: &str) -> Vec<String> {
        let lookup = |name: &str| match name {
            "HOME" => Some("/home/annabelle".into()),
            "USER" => Some("annabelle".into()),
            "UNSET" => None,
            _ => Some(value.into()),
        };
        let mut parts = parts(template, role, lookup);
        parts.dedup();
        parts
    }

    #[test]
    fn paths_addresses_and_settings_are_not_masked() {
        for (name, template, value) in [
            ("CONFIG", "${HOME}", ""),
            ("X-Client", "creel for ${USER}", ""),
            ("PATH", "${HOME}/bin:${PATH}", "/usr/bin:relative"),
            ("SSH_AUTH_SOCK", "${SSH_AUTH_SOCK}", "/usr/no-such/agent.1"),
            ("KEY_FILE", "${PROJECT}/key.json", "/usr/no-such"),
            ("BASE_URL", "${SERVER}", "https://llm.example.org/v1"),
            ("CODER_MODEL", "${CODER_MODEL}", "big-model-4-6"),
            ("GIT_AUTHOR_NAME", "Annabelle Lee", ""),
            ("CODER_API_KEY", "placeholder", ""),
            ("POSTGRES_PASSWORD", "${PASSWORD}", "postgres"),
            ("HTTP-Referer", "https://example.org/my-app", ""),
            ("anthropic-beta", "prompt-caching-2024-07-31", ""),
        ] {
            assert_eq!(masked(Role::Named(name), template, value), [""; 0], "{name}");
        }
        assert_eq!(masked(Role::Key, "lm-studio", ""), [""; 0]);
    }

    #[test]
    fn a_secret_is_masked_under_any_name() {
        for (name, variable, value) in [
            ("X-Odd", "ODD", "correct horse battery"),
            ("X-Odd", "ODD", "/wJalrXUtnFEMI/K7MDENG"),
            ("X-Odd", "ODD", "/nowhere/plain"),
            ("X-Odd", "ODD", "/usr/bin/tool --login opensesame"),
            ("X-Odd", "ODD", "https://me:opensesame@db.example.org"),
            ("X-Odd", "ODD", "https://hooks.example.org/private-topic"),
            ("X-Odd", "ODD", "https://example.org/?k=opensesame"),
            ("X-Odd", "ODD_MODE", "a1b2c3d4e5f6a7"),
            ("X-Odd", "SECRET_LEVEL", "opensesame"),
            ("X-Api-Key", "ODD_VERSION", "opensesame"),
            ("X-Odd", "LC_API_KEY", "opensesame"),
            ("X-Odd", "LC_ODD", "a1b2c3d4e5f6a7"),
        ] {
            assert_eq!(masked(Role::Named(name), &format!("${{{variable}}}"), value), [value]);
        }
        for (name, written) in [
            ("DB_PASSWORD", "opensesame"),
            ("Authorization", "Bearer opensesame"),
            ("X-Odd", "pc-4f9a1c0b77de3e"),
            ("DATABASE", "postgres://me:opensesame@db.example.org/app"),
        ] {
            assert_eq!(masked(Role::Named(name), written, ""), [written]);
        }
    }

    #[test]
    fn only_the_secret_variable_of_a_mixed_value_is_masked_by_itself() {
        assert_eq!(masked(Role::Secret, "${USER}:${PIN}", "1234"), ["1234", "annabelle:1234"]);
        assert_eq!(
            masked(Role::Named("A"), "${HOME}/${B}", "opensesame"),
            ["opensesame", "/home/annabelle/opensesame"]
        );
        assert_eq!(masked(Role::Key, "${LC_ODD}", "opensesame"), ["opensesame"]);
        assert_eq!(masked(Role::Key, "${UNSET}:${B}", "opensesame"), ["opensesame"]);
    }
}
