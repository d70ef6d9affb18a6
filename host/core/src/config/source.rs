//! JSON5 text, with the position of every key kept for error messages.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use jsonc_parser::ast::Value as Node;
use jsonc_parser::{CollectOptions, ParseOptions};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::env;
use super::error::ConfigError;
use crate::{Home, text};

const MAX_BYTES: u64 = 4 << 20;
const MAX_DEPTH: usize = 32;
/// The keys of a channel or an account that hold a credential.
const LOGIN_KEYS: [&str; 5] = ["botToken", "token", "appSecret", "verificationToken", "encryptKey"];

pub(super) fn options() -> ParseOptions {
    ParseOptions { allow_missing_commas: false, ..ParseOptions::default() }
}

/// The text of a config file. Only the home's own config may be absent, and is then empty.
pub(super) fn read(home: &Home, file: &Path) -> Result<String, ConfigError> {
    let error = |message: String| ConfigError::about(file, message);
    let mut text = String::new();
    let length = std::fs::File::open(file).and_then(|opened| opened.take(MAX_BYTES + 1).read_to_string(&mut text));
    match length {
        Ok(length) if length as u64 > MAX_BYTES => Err(error("a config may have at most 4 MiB".into())),
        Ok(_) => Ok(text.trim_start_matches('\u{feff}').into()),
        Err(cause) => match cause.kind() {
            std::io::ErrorKind::NotFound if file == home.config() => Ok(String::new()),
            std::io::ErrorKind::InvalidData => Err(error("the file is not UTF-8 text; save it as UTF-8".into())),
            _ => Err(error(format!("cannot read the config: {cause}"))),
        },
    }
}

/// A JSON5 file of another program's, with its variables left as they are written.
pub fn read_plain(home: &Home, file: &Path) -> Result<Value, ConfigError> {
    let text = read(home, file)?;
    let source = Source { expands_variables: false, ..Source::parse(file, &text)? };
    source.value()
}

pub(super) struct Source<'a> {
    pub file: &'a Path,
    text: &'a str,
    root: Option<Node<'a>>,
    expands_variables: bool,
}

impl<'a> Source<'a> {
    pub fn parse(file: &'a Path, text: &'a str) -> Result<Self, ConfigError> {
        match jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options()) {
            Ok(parsed) => Ok(Self { file, text, root: parsed.value, expands_variables: true }),
            Err(error) => {
                let message = format!("this is not JSON5: {} (column {})", error.kind(), error.column_display());
                Err(ConfigError { line: Some(error.line_display()), ..ConfigError::about(file, message) })
            }
        }
    }

    pub fn is_blank(&self) -> bool {
        self.root.is_none()
    }

    pub fn value(&self) -> Result<Value, ConfigError> {
        match &self.root {
            Some(root) => self.convert(root, &mut Vec::new()),
            None => Ok(Value::Object(serde_json::Map::new())),
        }
    }

    /// The value with its variables left as they are written.
    pub fn written_value(&self) -> Value {
        self.root.clone().map(Value::from).unwrap_or_default()
    }

    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        serde_path_to_error::deserialize(self.value()?).map_err(|error| {
            let path: Vec<String> = error.path().iter().filter_map(segment).collect();
            self.error(&path, reword(&error.inner().to_string(), is_credential(&path)))
        })
    }

    /// Expands variables, and refuses a repeated key: which of the two would count is a guess.
    fn convert(&self, node: &Node<'_>, path: &mut Vec<String>) -> Result<Value, ConfigError> {
        if path.len() > MAX_DEPTH {
            return Err(self.error(&path[..1], format!("values may nest at most {MAX_DEPTH} deep")));
        }
        let mut convert_child = |key: String, node| {
            path.push(key);
            let value = self.convert(node, path);
            path.pop();
            value
        };
        match node {
            Node::Array(array) => {
                array.elements.iter().enumerate().map(|(i, item)| convert_child(i.to_string(), item)).collect()
            }
            Node::Object(object) => {
                let mut seen = HashSet::new();
                if let Some(repeated) = object.properties.iter().find(|entry| !seen.insert(entry.name.as_str())) {
                    let message = format!("the key `{}` is given twice; merge the two", repeated.name.as_str());
                    return Err(self.error_at(repeated.range.start, message));
                }
                let mut map = serde_json::Map::new();
                for entry in &object.properties {
                    let key = entry.name.as_str();
                    map.insert(key.into(), convert_child(key.into(), &entry.value)?);
                }
                Ok(Value::Object(map))
            }
            Node::StringLit(literal) if self.expands_variables && !is_credential(path) => {
                env::expand(&literal.value, env::variable).map(Value::from).map_err(|why| self.error(path, why))
            }
            leaf => Ok(leaf.clone().into()),
        }
    }

    /// An error about the value at `path`, or about the nearest enclosing one that is written out.
    pub fn error(&self, path: &[impl AsRef<str>], message: impl std::fmt::Display) -> ConfigError {
        let mut node = self.root.as_ref();
        let mut offset = 0;
        let mut name = String::new();
        for key in path.iter().map(AsRef::as_ref) {
            let found = match node {
                Some(Node::Array(array)) => {
                    name += &format!("[{key}]");
                    let item = key.parse().ok().and_then(|index: usize| array.elements.get(index));
                    item.map(|item| (jsonc_parser::common::Ranged::start(item), item))
                }
                _ => {
                    name += &format!(".{key}");
                    node.and_then(|node| node.as_object()?.get(key)).map(|entry| (entry.range.start, &entry.value))
                }
            };
            if let Some((start, _)) = found {
                offset = start;
            }
            node = found.map(|(_, node)| node);
        }
        let name = name.strip_prefix('.').unwrap_or("the config");
        let path = path.iter().map(|key| key.as_ref().into()).collect();
        ConfigError { path, ..self.error_at(offset, format!("{name}: {message}")) }
    }

    fn error_at(&self, offset: usize, message: String) -> ConfigError {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        ConfigError { line: Some(line), ..ConfigError::about(self.file, message) }
    }
}

fn segment(segment: &Segment) -> Option<String> {
    match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } => Some(key.clone()),
        _ => None,
    }
}

/// Whether the value at `path` is a [`Credential`](env::Credential), which is expanded only when it is needed.
fn is_credential(path: &[String]) -> bool {
    match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["models", "providers", _, "apiKey"] | ["models", "providers", _, "headers", _] => true,
        ["secrets", _] | ["secrets", _, "value"] | ["tools", "web", "search", "apiKey"] => true,
        ["gateway", "auth", "token"] | ["store"] | ["store", "url"] | ["acp", "agents", _, "env", _] => true,
        ["agents", .., "memorySearch", "remote", "apiKey"] | ["agents", .., "memorySearch", "remote", "headers", _] => {
            true
        }
        ["channels", _, key] | ["channels", _, "accounts", _, key] => LOGIN_KEYS.contains(&key),
        _ => false,
    }
}

/// Rewords serde's complaints, which speak of Rust's types and quote the value.
fn reword(message: &str, is_credential: bool) -> String {
    if let Some(rest) = message.strip_prefix("unknown field ") {
        let mut quoted = rest.split('`').skip(1).step_by(2);
        let key = quoted.next().unwrap_or_default();
        return match text::nearest(key, quoted) {
            Some(nearest) => format!("unknown key `{key}`; the nearest valid key is `{nearest}`"),
            None => format!("unknown key `{key}`"),
        };
    }
    let Some((found, expected)) = message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid ")) else {
        return message.into();
    };
    let expected = match expected {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, not negative",
        "f64" => "a number",
        "a sequence" => "a list",
        "path string" => "a path",
        _ if expected.starts_with("struct ") || expected == "a map" => "an object",
        _ => expected,
    };
    if is_credential { format!("expected {expected}") } else { format!("{found}, expected {expected}") }
}
