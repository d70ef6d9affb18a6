//! A `.env` file, in the syntax of Node's dotenv, which OpenClaw uses. A `$` in a value is plain text.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::path::Path;

use super::error::ConfigError;
use crate::text;

const MAX_BYTES: u64 = 1 << 20;

/// The variables of `file`, which may be absent. An error never quotes the file, since any line may be a key.
pub(super) fn read(file: &Path) -> Result<BTreeMap<String, String>, ConfigError> {
    let error = |message: String| ConfigError::about(file, message);
    let mut text = String::new();
    match std::fs::File::open(file).and_then(|opened| opened.take(MAX_BYTES + 1).read_to_string(&mut text)) {
        Ok(length) if length as u64 > MAX_BYTES => return Err(error("it may have at most 1 MiB".into())),
        Err(cause) if cause.kind() == ErrorKind::InvalidData => return Err(error("save it as UTF-8 text".into())),
        Err(cause) if !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Err(error(format!("cannot read it: {cause}")));
        }
        _ => {}
    }
    parse_env_file(file, &text)
}

/// The variables of `text`, as if it stood in `file`.
pub fn parse_env_file(file: &Path, text: &str) -> Result<BTreeMap<String, String>, ConfigError> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    parse(&text).map_err(|(line, why)| ConfigError { line: Some(line), ..ConfigError::about(file, why.to_string()) })
}

/// The error has the number of its line.
fn parse(text: &str) -> Result<BTreeMap<String, String>, (usize, &'static str)> {
    let mut variables = BTreeMap::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = split_line(rest).1.trim_start();
            continue;
        }
        let line_number = || 1 + text[..text.len() - rest.len()].matches('\n').count();
        let (name, value, after) = assignment(rest).map_err(|why| (line_number(), why))?;
        variables.insert(name.into(), value);
        rest = after.trim_start();
    }
    Ok(variables)
}

/// The name and value at the start of `text`, and the lines after them.
fn assignment(text: &str) -> Result<(&str, String, &str), &'static str> {
    let (name, rest) = text.split_once('=').unwrap_or_default();
    let name = name.strip_prefix("export ").unwrap_or(name).trim_matches([' ', '\t']);
    if !text::is_variable_name(name) {
        return Err("a line must be NAME=value, or a comment that starts with #");
    }
    let rest = rest.trim_start_matches([' ', '\t']);
    let Some(quote) = rest.chars().next().filter(|first| matches!(first, '"' | '\'' | '`')) else {
        let (line, after) = split_line(rest);
        let value = line.split('#').next().unwrap_or_default();
        return Ok((name, value.trim().into(), after));
    };
    let (value, rest) = rest[1..].split_once(quote).ok_or("its quote is not closed")?;
    let (end_of_line, after) = split_line(rest);
    if !end_of_line.trim().is_empty() && !end_of_line.trim().starts_with('#') {
        return Err("text follows its closing quote; put a value that holds quotes in another kind of quote");
    }
    let value = if quote == '"' { value.replace("\\n", "\n").replace("\\r", "\r") } else { value.into() };
    Ok((name, value, after))
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_dotenv_reads_them() {
        let text =
            "# keys\n\nA=x$B=\nexport B = two words # note\nC='a#b\\n' # note\nD=\"1\\n2\n3\"\nE=\nF=old\nF=密钥";
        let expected = [("A", "x$B="), ("B", "two words"), ("C", "a#b\\n"), ("D", "1\n2\n3"), ("E", ""), ("F", "密钥")];
        assert_eq!(parse(text).unwrap(), expected.map(|(name, value)| (name.into(), value.into())).into());
    }

    #[test]
    fn a_line_that_sets_nothing_is_named() {
        for bad in ["sk-123", "sk-123\nB=1", "B='open", "B=\"a\"b", "=1"] {
            assert_eq!(parse(&format!("A=1\n\n{bad}")).unwrap_err().0, 3, "{bad}");
        }
    }
}
