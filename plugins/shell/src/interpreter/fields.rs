//! Turns an expanded word into fields: splits it, and finds the files that its wildcards match.

use std::fs;

use bstr::ByteSlice;

use super::shell::Shell;
use crate::system::error::{Bytes, Error, Result};
use crate::system::files::{entries, join};
use crate::text::escapes::backslashed;
use crate::text::glob::{Glob, SPECIAL};
use crate::text::units::characters;

pub enum Piece {
    /// Written without quotes, so its wildcards count.
    Bare(Bytes),
    Quoted(Bytes),
    /// The result of an unquoted expansion, which is split too.
    Expanded(Bytes),
    /// Between the elements of `$@` or of an array.
    Break,
}

/// The pieces as one text. `quote` is applied to the quoted ones.
pub fn joined(pieces: Vec<Piece>, quote: impl Fn(Bytes) -> Bytes) -> Bytes {
    let mut all = Vec::new();
    for piece in pieces {
        let text = match piece {
            Piece::Bare(text) | Piece::Expanded(text) => text,
            Piece::Quoted(text) => quote(text),
            Piece::Break => b" ".into(),
        };
        if all.is_empty() { all = text } else { all.extend(text) }
    }
    all
}

#[derive(Default)]
struct Field {
    text: Bytes,
    /// The same, with the quoted wildcards escaped.
    pattern: Bytes,
    has_wildcard: bool,
}

impl Field {
    fn push_bare(&mut self, text: &[u8]) {
        self.text.extend(text);
        self.pattern.extend(text);
        self.has_wildcard |= text.find_byteset(b"*?[(").is_some();
    }
}

pub fn separators(shell: &Shell) -> &[u8] {
    shell.variables.text("IFS").unwrap_or(b" \t\n")
}

pub fn split(shell: &Shell, pieces: Vec<Piece>, fields: &mut Vec<Bytes>) -> Result {
    let separators: Vec<&[u8]> = characters(separators(shell)).collect();
    let may_be_pattern = pieces.iter().any(|piece| matches!(piece, Piece::Bare(_) | Piece::Expanded(_)));
    let mut end = |field: Option<Field>| field.map_or(Ok(()), |field| add(shell, field, fields));
    // A separator that is no space ends an empty field, unless spaces have just ended one.
    let (mut open, mut follows_space) = (None::<Field>, false);
    for piece in pieces {
        match piece {
            Piece::Break => end(open.take())?,
            Piece::Bare(text) => open.get_or_insert_default().push_bare(&text),
            Piece::Quoted(text) => {
                let field = open.get_or_insert_default();
                if may_be_pattern {
                    field.pattern.extend(backslashed(&text, SPECIAL));
                }
                field.text.extend(text);
            }
            Piece::Expanded(text) => {
                for character in characters(&text) {
                    if !separators.contains(&character) {
                        open.get_or_insert_default().push_bare(character);
                    } else if character[0].is_ascii_whitespace() && character != b"\r" {
                        follows_space |= open.is_some();
                        end(open.take())?;
                    } else {
                        end(open.take().or_else(|| (!follows_space).then(Field::default)))?;
                        follows_space = false;
                    }
                }
            }
        }
    }
    end(open)
}

fn add(shell: &Shell, field: Field, fields: &mut Vec<Bytes>) -> Result {
    let is_pattern =
        field.has_wildcard && !shell.is_on("noglob") && Glob::new(&field.pattern, false).literal().is_none();
    let found = if is_pattern { matching_files(shell, &field.pattern) } else { Vec::new() };
    if !found.is_empty() || (is_pattern && shell.is_on("nullglob")) {
        fields.extend(found.into_iter().map(Bytes::from));
    } else if is_pattern && shell.is_on("failglob") {
        return Err(Error::Fatal(format!("no match: {}", field.text.as_bstr())));
    } else {
        fields.push(field.text);
    }
    Ok(())
}

fn matching_files(shell: &Shell, pattern: &[u8]) -> Vec<String> {
    let components: Vec<&[u8]> = pattern.split_str("/").collect();
    // Each of these is empty or ends in a slash, until the last component.
    let mut paths = vec![String::new()];
    for (at, component) in components.iter().enumerate() {
        let is_last = at + 1 == components.len();
        let glob = Glob::new(component, false);
        let mut next = Vec::new();
        for folder in paths {
            if let Some(name) = glob.literal() {
                let path = format!("{folder}{}{}", name.as_bstr(), if is_last { "" } else { "/" });
                next.extend((!is_last || fs::symlink_metadata(shell.path(&path)).is_ok()).then_some(path));
            } else if *component == b"**" && shell.is_on("globstar") {
                next.extend((!is_last || !folder.is_empty()).then(|| folder.clone()));
                everything_below(shell, folder, is_last, &mut next);
            } else {
                let glob = Glob::new(component, shell.is_on("nocaseglob"));
                for (name, kind) in visible_entries(shell, &folder, component.starts_with(b".")) {
                    if glob.matches(name.as_bytes()) && (is_last || !kind.is_file()) {
                        next.push(format!("{folder}{name}{}", if is_last { "" } else { "/" }));
                    }
                }
            }
        }
        paths = next;
    }
    paths.sort();
    paths
}

fn visible_entries(shell: &Shell, folder: &str, shows_hidden: bool) -> Vec<(String, fs::FileType)> {
    let mut all = entries(&shell.path(&join(folder, "."))).unwrap_or_default();
    all.retain(|(name, _)| shows_hidden || shell.is_on("dotglob") || !name.starts_with('.'));
    all
}

fn everything_below(shell: &Shell, top: String, has_files: bool, found: &mut Vec<String>) {
    let mut pending = vec![top];
    while let Some(folder) = pending.pop() {
        for (name, kind) in visible_entries(shell, &folder, false) {
            let inside = kind.is_dir().then(|| format!("{folder}{name}/"));
            found.extend(if has_files { Some(format!("{folder}{name}")) } else { inside.clone() });
            pending.extend(inside);
        }
    }
}
