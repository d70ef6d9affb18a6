//! `${NAME}` in config strings.

use serde::Deserialize;

/// A key or token. Its variables are read when it is needed, so a missing one fails only the work that uses it.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Credential(String);

impl Credential {
    pub fn new(template: impl Into<String>) -> Self {
        Self(template.into())
    }

    /// The value, or a message that names the missing variable.
    pub fn reveal(&self) -> Result<String, String> {
        // A key pasted from a file often brings its line ending along.
        let value = expand(&self.0, variable)?.trim().to_string();
        if value.contains(char::is_control) {
            return Err("the value holds a line break or another control character".into());
        }
        Ok(value)
    }

    /// The text as it is written, with its variables.
    pub(super) fn template(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Credential(..)")
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Replaces each `${NAME}`; `$${NAME}` is the literal text.
pub(super) fn expand(text: &str, mut lookup: impl FnMut(&str) -> Option<String>) -> Result<String, String> {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            rest = after;
            continue;
        }
        let is_name = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
            return Err("`${` must begin a variable such as ${HOME}; write `$${` for the text itself".into());
        };
        let value = lookup(name).ok_or_else(|| format!("the environment variable {name} is not set"))?;
        out.extend([before, &value]);
        rest = after;
    }
    Ok(out + rest)
}
