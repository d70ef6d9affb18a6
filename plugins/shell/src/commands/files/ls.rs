//! `ls`.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};

use super::facts::{Facts, OWNER};
use crate::commands::call::{Call, Command, command};
use crate::system::error::{About, Result};
use crate::system::files::{entries, join, modified};
use crate::text::dates;
use crate::text::glob::Glob;
use crate::text::units::human_size;
use crate::text::versions::compare_versions;

pub const COMMANDS: &[Command] = &[command!(
    "ls",
    ls,
    "1 a|all A|almost-all d|directory F|classify h|human-readable I|ignore= l L|dereference p r|reverse R|recursive S t v \
     color=? full-time group-directories-first time-style=",
    2
)];

const HALF_A_YEAR: SignedDuration = SignedDuration::from_hours(4383);

async fn ls(call: &mut Call<'_>) -> Result {
    if !matches!(call.value("color"), None | Some(b"never" | b"auto")) {
        return Err("there are no colours; --color takes never or auto".into());
    }
    let (names, follows) = (call.names_or(".")?, call.last_of(&["l", "d", "F"]).is_none() || call.has("L"));
    let mut given: Vec<_> =
        names.iter().filter_map(|name| call.attempt(Facts::of(call.shell, name, follows))).collect();
    sort(call, &mut given);
    let (folders, files): (Vec<_>, Vec<_>) =
        given.into_iter().partition(|facts| facts.found.is_dir() && !call.has("d"));
    show(call, &files)?;
    let (mut is_first, mut pending) =
        (files.is_empty(), Vec::from_iter(folders.into_iter().rev().map(|facts| facts.name)));
    while let Some(folder) = pending.pop() {
        if names.len() > 1 || call.has("R") {
            call.out.line(format_args!("{}{folder}:", if is_first { "" } else { "\n" }));
        }
        is_first = false;
        let Some(inside) = call.attempt(contents(call, &folder)) else { continue };
        if is_long(call) {
            let blocks =
                |facts: &Facts| if facts.found.is_symlink() { 0 } else { facts.found.len().div_ceil(4096) * 4096 };
            let total: u64 = inside.iter().map(blocks).sum();
            call.out.line(format_args!(
                "total {}",
                if call.has("h") { human_size(total, 1024.0) } else { (total / 1024).to_string() }
            ));
        }
        show(call, &inside)?;
        let below = inside
            .iter()
            .rev()
            .filter(|facts| call.has("R") && facts.found.is_dir() && !matches!(&*facts.name, "." | ".."));
        pending.extend(below.map(|facts| join(&folder, &facts.name)));
        call.out.pace().await?;
    }
    Ok(())
}

fn is_long(call: &Call<'_>) -> bool {
    call.has("l") || call.has("full-time")
}

fn contents(call: &Call<'_>, folder: &str) -> Result<Vec<Facts>> {
    let (all, ignored) =
        (call.last_of(&["a", "A"]), Vec::from_iter(call.values("I").map(|text| Glob::new(text, false))));
    let listed = entries(&call.shell.path(folder)).about(format_args!("cannot open directory '{folder}'"))?;
    let dots = [".", ".."].map(String::from).into_iter().filter(|_| all == Some("a"));
    let mut inside = Vec::new();
    for name in dots.chain(listed.into_iter().map(|(name, _)| name)) {
        if (all.is_some() || !name.starts_with('.')) && !ignored.iter().any(|glob| glob.matches(name.as_bytes())) {
            // The folder above may be out of reach, so this one stands in for it.
            let found = Facts::of(call.shell, &join(folder, if name == ".." { "." } else { &name }), call.has("L"));
            inside.extend(call.attempt(found).map(|facts| Facts { name, ..facts }));
        }
    }
    sort(call, &mut inside);
    Ok(inside)
}

fn sort(call: &Call<'_>, all: &mut [Facts]) {
    let order = call.last_of(&["S", "t", "v"]);
    all.sort_by(|one, other| {
        let first = match order {
            Some("S") => other.found.len().cmp(&one.found.len()),
            Some("t") => modified(&other.found).cmp(&modified(&one.found)),
            Some(_) => compare_versions(one.name.as_bytes(), other.name.as_bytes()),
            None => std::cmp::Ordering::Equal,
        };
        let by_name = first.then_with(|| one.name.cmp(&other.name));
        let is_folder = |facts: &Facts| Reverse(call.has("group-directories-first") && facts.found.is_dir());
        is_folder(one).cmp(&is_folder(other)).then(if call.has("r") { by_name.reverse() } else { by_name })
    });
}

fn show(call: &Call<'_>, all: &[Facts]) -> Result {
    let size = |facts: &Facts| {
        if call.has("h") { human_size(facts.found.len(), 1024.0) } else { facts.found.len().to_string() }
    };
    let width = all.iter().map(|facts| size(facts).len()).max().unwrap_or(0);
    for facts in all {
        let mark = match facts.kind() {
            'l' if is_long(call) => format!(" -> {}", facts.target()),
            'd' if call.has("F") || call.has("p") => "/".into(),
            'l' if call.has("F") => "@".into(),
            'f' if call.has("F") && facts.mode(call.shell) & 0o111 != 0 => "*".into(),
            _ => String::new(),
        };
        if is_long(call) {
            let permissions = facts.permissions(call.shell);
            call.out.print(format_args!(
                "{permissions} 1 {OWNER} {OWNER} {:>width$} {} ",
                size(facts),
                time(call, facts)?
            ));
        }
        call.out.line(format_args!("{}{mark}", facts.name));
    }
    Ok(())
}

fn time(call: &Call<'_>, facts: &Facts) -> Result<String> {
    let time = facts.time(call.shell)?;
    let is_recent = (SignedDuration::ZERO..HALF_A_YEAR).contains(&Timestamp::now().duration_since(time.timestamp()));
    let format: &[u8] = match call.value("time-style").or(call.has("full-time").then_some(b"full-iso")) {
        None if is_recent => b"%b %e %R",
        None => b"%b %e  %Y",
        Some(b"long-iso") => b"%F %R",
        Some(b"full-iso") => b"%F %T.%N %z",
        Some([b'+', format @ ..]) => format,
        Some(_) => return Err("--time-style takes long-iso, full-iso or +FORMAT".into()),
    };
    dates::format(format, &time)
}
