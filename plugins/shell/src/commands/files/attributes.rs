//! `stat`, `du` and `chmod`.

use bstr::ByteSlice;

use super::facts::Facts;
use crate::commands::call::{Call, Command, command};
use crate::system::error::{Bytes, Result};
use crate::system::files::last_name;
use crate::system::walk::Walk;
use crate::text::dates;
use crate::text::escapes::{Dialect, decode};
use crate::text::format::fill;
use crate::text::glob::Glob;
use crate::text::units::human_size;

pub const COMMANDS: &[Command] = &[
    command!("stat", stat, "c|format= L|dereference printf="),
    command!("du", du, "a|all b|bytes c|total d|max-depth= h|human-readable k m s|summarize exclude="),
    command!("chmod", chmod, "!R"),
];

async fn stat(call: &mut Call<'_>) -> Result {
    let format: Bytes = match (call.value("printf"), call.value("c")) {
        (Some(format), _) => decode(format, Dialect::C).0,
        (None, format) => {
            [format.unwrap_or(b"  File: %n\n  Size: %s\t%F\nAccess: (0%a/%A)\nModify: %y"), b"\n"].concat()
        }
    };
    for name in call.some_names()? {
        let Some(facts) = call.attempt(Facts::of(call.shell, &name, call.has("L"))) else { continue };
        call.out.put(&fill(&format, |letter, _| {
            Ok(match (letter, facts.kind()) {
                (b'n', _) => name.clone(),
                (b's', _) => facts.found.len().to_string(),
                (b'a', _) => format!("{:o}", facts.mode(call.shell)),
                (b'A', _) => facts.permissions(call.shell),
                (b'F', 'd') => "directory".into(),
                (b'F', 'l') => "symbolic link".into(),
                (b'F', _) => if facts.found.len() == 0 { "regular empty file" } else { "regular file" }.into(),
                (b'y', _) => dates::format(b"%F %T.%N %z", &facts.time(call.shell)?)?,
                (b'Y', _) => facts.time(call.shell)?.timestamp().as_second().to_string(),
                _ => return Err("the format takes %n, %s, %F, %y, %Y, %a and %A".into()),
            })
        })?);
    }
    Ok(())
}

/// A guest cannot see blocks, so each file counts as its size, rounded up to 4 KiB.
async fn du(call: &mut Call<'_>) -> Result {
    let deepest = if call.has("s") { 0 } else { call.number("d")?.unwrap_or(usize::MAX) };
    let excluded: Vec<_> = call.values("exclude").map(|text| Glob::new(text, false)).collect();
    let print = |bytes: u64, name: &str| {
        let size = match call.last_of(&["b", "h", "k", "m"]) {
            Some("h") => human_size(bytes, 1024.0),
            Some("b") => bytes.to_string(),
            Some("m") => bytes.div_ceil(1 << 20).to_string(),
            _ => bytes.div_ceil(1 << 10).to_string(),
        };
        call.out.line(format_args!("{size}\t{name}"));
    };
    // The total, and then the sum so far of each folder that the walk is in.
    let mut sums = vec![0];
    for top in call.names_or(".")? {
        let mut walk = Walk::new(&call.shell.folder, &top).leaving_folders();
        while let Some(entry) = walk.next() {
            let Some(entry) = call.attempt(entry) else { continue };
            if excluded
                .iter()
                .any(|glob| [&*entry.name, last_name(&entry.name)].iter().any(|name| glob.matches(name.as_bytes())))
            {
                walk.prune();
                continue;
            } else if entry.kind.is_dir() && !entry.is_left {
                sums.push(0);
                continue;
            }
            let size = call.attempt(Facts::of(call.shell, &entry.name, false)).map_or(0, |facts| facts.found.len());
            let blocks = if entry.kind.is_symlink() { 0 } else { size.div_ceil(4096) * 4096 };
            let size = if call.has("b") { size } else { blocks } + sums.pop_if(|_| entry.is_left).unwrap_or(0);
            if let Some(sum) = sums.last_mut() {
                *sum += size;
            }
            if entry.depth <= deepest && (entry.is_left || entry.depth == 0 || call.has("a")) {
                print(size, &entry.name);
            }
            call.out.pace().await?;
        }
    }
    if call.has("c") {
        print(sums[0], "total");
    }
    Ok(())
}

async fn chmod(call: &mut Call<'_>) -> Result {
    let is_recursive = call.operands.extract_if(.., |word| word == b"-R").count() > 0;
    let [change, names @ ..] = &call.some_names()?[..] else { return Ok(()) };
    call.shell.note("chmod holds for this command only: the sandbox cannot change a file's mode.");
    for top in names {
        for entry in Walk::new(&call.shell.folder, top).take(if is_recursive { usize::MAX } else { 1 }) {
            if let Some(facts) = call.attempt(entry.and_then(|entry| Facts::of(call.shell, &entry.name, true))) {
                let mode =
                    changed_mode(change, facts.mode(call.shell)).ok_or(format!("unknown flag or mode '{change}'"))?;
                call.shell.script.modes.borrow_mut().insert(facts.path, mode);
            }
        }
    }
    Ok(())
}

fn changed_mode(change: &str, mut mode: u32) -> Option<u32> {
    if let Ok(octal) = u32::from_str_radix(change, 8) {
        return Some(octal);
    }
    let bits = |text: &str, letters: &[u8], values: [u32; 4]| {
        text.bytes().try_fold(0, |all, letter| Some(all | values[letters.find_byte(letter)?]))
    };
    for clause in change.split(',') {
        let (who, rest) = clause.split_at(clause.find(['+', '-', '='])?);
        let who = if who.is_empty() { 0o755 } else { bits(who, b"ugoa", [0o700, 0o70, 0o7, 0o777])? };
        let what = who & bits(&rest[1..], b"rwxX", [0o444, 0o222, 0o111, if mode & 0o111 == 0 { 0 } else { 0o111 }])?;
        mode = match &rest[..1] {
            "+" => mode | what,
            "-" => mode & !what,
            _ => mode & !who | what,
        };
    }
    Some(mode)
}
