//! Compares two files, or two folders.

use std::collections::BTreeSet;
use std::fs;

use bstr::ByteSlice;

use super::hunks;
use crate::commands::call::{Call, Command, command};
use crate::system::error::{About, Bytes, Error, Result};
use crate::system::files::{entries, join, last_name, modified};
use crate::system::reader::Reader;
use crate::system::stream::Source;
use crate::text::dates;
use crate::text::escapes::control;
use crate::text::glob::Glob;

pub const COMMANDS: &[Command] = &[
    command!(
        "diff",
        diff,
        "a|text b|ignore-space-change i|ignore-case N|new-file q|brief r|recursive s|report-identical-files u \
         U|unified= w|ignore-all-space x|exclude= Z|ignore-trailing-space label= strip-trailing-cr",
        2
    ),
    command!("cmp", cmp, "s|quiet|silent", 2),
];

async fn diff(call: &mut Call<'_>) -> Result {
    let [mut old, mut new] = call.exact_names()?;
    let is_folder = |name: &str| name != "-" && !call.shell.is_special(name) && call.shell.path(name).is_dir();
    match (is_folder(&old), is_folder(&new)) {
        (true, false) => old = join(&old, last_name(&new)),
        (false, true) => new = join(&new, last_name(&old)),
        _ => {}
    }
    let excluded: Vec<_> = call.values("x").map(|text| Glob::new(text, false)).collect();
    let differ = |line: String| {
        call.out.line(line);
        call.status.update(|status| status.max(1));
    };
    let mut pending = vec![([old, new], true)];
    while let Some((pair, is_top)) = pending.pop() {
        let [old, new] = &pair;
        let exists = pair.each_ref().map(|name| is_top || fs::symlink_metadata(call.shell.path(name)).is_ok());
        let kind = |name: &str| if is_folder(name) { "directory" } else { "regular file" };
        if let Some(side) = exists.iter().position(|exists| !exists).filter(|_| !call.has("N")) {
            let (folder, name) = pair[1 - side].rsplit_once('/').unwrap_or_default();
            let given = call.names()?.swap_remove(1 - side);
            differ(format!("Only in {}: {name}", if given.trim_end_matches('/') == folder { &given } else { folder }));
        } else if exists == [true, true] && is_folder(old) != is_folder(new) {
            differ(format!("File {old} is a {} while file {new} is a {}", kind(old), kind(new)));
        } else if !is_folder(old) && !is_folder(new) {
            call.attempt(files(call, &pair, is_top).await);
        } else if is_top || call.has("r") {
            let mut names = BTreeSet::new();
            for folder in pair.iter().filter(|name| is_folder(name)) {
                names.extend(entries(&call.shell.path(folder)).about(folder)?.into_iter().map(|(name, _)| name));
            }
            names.retain(|name| !excluded.iter().any(|glob| glob.matches(name.as_bytes())));
            pending.extend(names.iter().rev().map(|name| ([join(old, name), join(new, name)], false)));
        } else {
            call.out.line(format_args!("Common subdirectories: {old} and {new}"));
        }
        call.out.pace().await?;
    }
    Ok(())
}

async fn files(call: &Call<'_>, pair: &[String; 2], is_top: bool) -> Result {
    let is_absent =
        |name: &str| call.has("N") && name != "-" && !call.shell.is_special(name) && !call.shell.path(name).exists();
    let open =
        |name: &str| if is_absent(name) { Ok(Reader::new(Source::holding(Vec::new()))) } else { call.open(name) };
    let (old, new) = (open(&pair[0])?, open(&pair[1])?);
    let label = |side: usize| call.values("label").nth(side).map(|label| label.to_str_lossy().into_owned());
    let names = [0, 1].map(|side| label(side).unwrap_or(pair[side].clone())).join(" and ");
    let has_zero = async |input: &Reader| Ok::<_, Error>(input.fill().await? && input.available().contains(&0));
    let is_binary = !call.has("a") && (has_zero(&old).await? || has_zero(&new).await?);
    let is_exact = call.last_of(&["b", "i", "w", "Z", "strip-trailing-cr"]).is_none();
    let changes = if is_binary || (call.has("q") && is_exact) {
        first_difference(&old, &new).await?.map(|_| Vec::new())
    } else {
        hunks::between(call, &old.all().await?, &new.all().await?)?
    };
    let Some(changes) = changes else {
        if call.has("s") {
            call.out.line(format_args!("Files {names} are identical"));
        }
        return Ok(());
    };
    call.status.update(|status| status.max(1));
    if call.has("q") || is_binary {
        call.out.line(format_args!("{} {names} differ", if call.has("q") { "Files" } else { "Binary files" }));
        return Ok(());
    }
    if !is_top {
        let quoted = |word: &Bytes| match word.find_byteset(b"*?= ") {
            Some(_) => format!(" '{}'", word.as_bstr()),
            None => format!(" {}", word.as_bstr()),
        };
        let flags: String = call.words.iter().filter(|word| !call.operands.contains(word)).map(quoted).collect();
        call.out.line(format_args!("diff{flags} {} {}", header_name(&pair[0]), header_name(&pair[1])));
    }
    for (side, sign) in ["---", "+++"].into_iter().enumerate().filter(|_| call.has("u") || call.has("U")) {
        let name = &pair[side];
        let time = match name == "-" || call.shell.is_special(name) {
            true => jiff::Timestamp::now(),
            false => fs::metadata(call.shell.path(name)).map(|found| modified(&found)).unwrap_or_default(),
        };
        let time =
            dates::format(b"%F %T.%N %z", &time.to_zoned(dates::zone(call.shell.variables.exported_text("TZ"))?))?;
        let name = header_name(name);
        call.out.line(format_args!("{sign} {}", label(side).unwrap_or(format!("{name}\t{time}"))));
    }
    call.out.put(&changes);
    Ok(())
}

struct Difference {
    /// How many bytes and line breaks come before it.
    bytes: u64,
    lines: u64,
    /// The side that ends there, if one does.
    ended: Option<usize>,
}

async fn first_difference(one: &Reader, other: &Reader) -> Result<Option<Difference>> {
    let (mut bytes, mut lines) = (0, 0);
    loop {
        let has_more = [one.fill().await?, other.fill().await?];
        if has_more != [true, true] {
            let ended = has_more.iter().position(|has_more| !has_more);
            return Ok(has_more.contains(&true).then_some(Difference { bytes, lines, ended }));
        }
        let (own, theirs) = (one.available(), other.available());
        let count = own.len().min(theirs.len());
        let same = if own[..count] == theirs[..count] {
            count
        } else {
            own.iter().zip(&*theirs).take_while(|(a, b)| a == b).count()
        };
        (bytes, lines) = (bytes + same as u64, lines + memchr::memchr_iter(b'\n', &own[..same]).count() as u64);
        if same < count {
            return Ok(Some(Difference { bytes, lines, ended: None }));
        }
        one.consume(count);
        if !std::rc::Rc::ptr_eq(&one.source, &other.source) {
            other.consume(count);
        }
    }
}

async fn cmp(call: &mut Call<'_>) -> Result {
    call.operands.extend((call.operands.len() == 1).then(|| b"-".into()));
    let names = call.exact_names::<2>()?;
    let Some(found) = first_difference(&call.open(&names[0])?, &call.open(&names[1])?).await? else { return Ok(()) };
    match found.ended {
        _ if call.has("s") => {}
        Some(side) => call.warn(format_args!("EOF on {} after byte {}", names[side], found.bytes)),
        None => call.out.line(format_args!(
            "{} differ: byte {}, line {}",
            names.join(" "),
            found.bytes + 1,
            found.lines + 1
        )),
    }
    call.exit(1)
}

/// A name that is not plain ASCII is written as a C string, which `patch` reads back.
fn header_name(name: &str) -> String {
    let escape = |byte: u8| match (byte, "abfnrtv".bytes().find(|letter| control(*letter) == Some(byte))) {
        (_, Some(letter)) | (letter @ (b'"' | b'\\'), _) => format!("\\{}", char::from(letter)),
        (b' '..=0x7f, _) => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    let escaped: String = name.bytes().map(escape).collect();
    if escaped == name && !name.contains(' ') { escaped } else { format!("\"{escaped}\"") }
}
