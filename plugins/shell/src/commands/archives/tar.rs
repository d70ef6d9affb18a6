//! `tar`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use tar::{EntryType, Header};

use super::compress::Format;
use super::members::{Destination, close};
use super::tar_format::{BLOCK, CUT_OFF, Member, padding, read_member, write_member};
use crate::commands::call::{Call, Command, command};
use crate::commands::files::mode_letters;
use crate::system::error::{About, Error, Result, utf8};
use crate::system::files::{modified, open};
use crate::system::reader::Reader;
use crate::system::stream::{Sink, pipe};
use crate::system::tasks::{self, Task};
use crate::system::walk::{Entry, Walk};
use crate::system::writer::Writer;
use crate::text::dates;
use crate::text::escapes::backslashed;
use crate::text::glob::{Glob, SPECIAL};

pub const COMMANDS: &[Command] = &[command!(
    "tar",
    tar,
    "~c|create t|list x|extract C|directory= f|file= j|bzip2 O|to-stdout T|files-from= v|verbose z|gzip exclude= \
     strip-components= wildcards",
    2
)];

async fn tar(call: &mut Call<'_>) -> Result {
    let (call, name) = (&*call, call.text("f")?.unwrap_or("-"));
    let mut names = call.names()?;
    for list in call.values("T") {
        for line in call.open(utf8(list)?)?.lines(b'\n').await?.iter().filter(|line| !line.is_empty()) {
            names.push(utf8(line)?.into());
        }
    }
    // GNU's tar applies each -C only to the names that follow it.
    let folder_at = call.words.iter().rposition(|word| word.starts_with(b"-C") || word.starts_with(b"--directory"));
    let follows_name = folder_at.is_some_and(|at| call.operands.iter().any(|name| !call.words[at..].contains(name)));
    if call.has("c") && (follows_name || call.values("C").count() > 1) {
        return Err("give -C once, before the names".into());
    }
    let folder = call.shell.path(call.text("C")?.unwrap_or("."));
    fs::metadata(&folder).about(folder.display())?;
    let (source, sink) = pipe();
    let (plain_input, plain_output) = (Reader::new(source), Writer::new(sink));
    if call.last_of(&["c", "t", "x"]).ok_or("give one of -c, -t and -x")? != "c" {
        let input = call.open(name)?;
        input.fill().await?;
        let Some(format) = Format::of(&input.available()) else { return read(call, &input, &folder, &names).await };
        let unpacking = async move { format.unpack(&input, &plain_output).await };
        return both(Box::pin(unpacking), Box::pin(async move { read(call, &plain_input, &folder, &names).await }))
            .await;
    } else if names.is_empty() {
        return Err("refusing to create an empty archive".into());
    }
    let output = if name == "-" { call.out.clone() } else { call.create(name)? };
    let Some(flag) = call.last_of(&["j", "z"]) else {
        return write(call, &output, output.sink(), &folder, &names).await;
    };
    let (format, archive) = (if flag == "z" { Format::Gzip } else { Format::Bzip2 }, output.sink().clone());
    let writing = async move { write(call, &plain_output, &archive, &folder, &names).await };
    both(Box::pin(async move { format.pack(&plain_input, &output, None).await }), Box::pin(writing)).await
}

/// Runs the two ends of a pipe. The failure of one is the cause of the other's broken pipe.
async fn both(one: Task<'_, Result>, other: Task<'_, Result>) -> Result {
    let mut outcomes = tasks::all(vec![Box::pin(one) as Task<'_, _>, Box::pin(other)]).await?;
    outcomes.sort_by_key(|outcome| matches!(outcome, Err(Error::BrokenPipe)));
    outcomes.into_iter().collect()
}

/// A pattern excludes whatever has it as a run of whole names.
fn is_excluded(call: &Call<'_>, name: &str) -> bool {
    let starts = || [0].into_iter().chain(name.match_indices('/').map(|(at, _)| at + 1));
    call.values("exclude").any(|pattern| {
        let glob = Glob::new(pattern, false);
        starts().any(|start| covers(&glob, &name[start..]))
    })
}

/// Whether `glob` matches `name`, or a folder above it.
fn covers(glob: &Glob, name: &str) -> bool {
    glob.prefixes(name.as_bytes()).into_iter().any(|end| matches!(name.as_bytes().get(end), None | Some(b'/')))
}

fn tell(call: &Call<'_>, name: &str) {
    let prints_data = call.has("O") || (call.has("c") && matches!(call.value("f"), None | Some(b"-")));
    match call.has("v") {
        true if prints_data => call.shell.warn(name),
        true => call.out.line(name),
        false => {}
    }
}

async fn write(call: &Call<'_>, output: &Writer, archive: &Sink, folder: &Path, names: &[String]) -> Result {
    for top in names {
        let mut walk = Walk::new(folder, top);
        while let Some(entry) = walk.next() {
            match call.attempt(entry) {
                Some(entry) if is_excluded(call, &entry.name) || archive.writes_to(&entry.path) => walk.prune(),
                Some(entry) => call.attempt(add(call, output, &entry).await).unwrap_or(()),
                None => {}
            }
            output.pace().await?;
        }
    }
    output.put(&[0; 2 * BLOCK as usize]);
    output.flush()
}

async fn add(call: &Call<'_>, output: &Writer, Entry { name, path, kind, .. }: &Entry) -> Result {
    let (found, mut header) = (fs::symlink_metadata(path).about(name)?, Header::new_gnu());
    header.set_mode(call.shell.mode(path, &found));
    header.set_mtime(modified(&found).as_second().max(0).unsigned_abs());
    let (mut shown, mut target, mut content) = (name.clone(), String::new(), None);
    if kind.is_dir() {
        header.set_entry_type(EntryType::Directory);
        shown = format!("{}/", name.trim_end_matches('/'));
    } else if kind.is_symlink() {
        header.set_entry_type(EntryType::Symlink);
        target = fs::read_link(path).about(name)?.to_string_lossy().into();
    } else {
        header.set_entry_type(EntryType::Regular);
        content = Some(Reader::new(open(path).about(name)?));
    }
    tell(call, &shown);
    let stored = shown.rsplit("../").next().unwrap_or_default().trim_start_matches('/');
    let size = if content.is_some() { found.len() } else { 0 };
    write_member(output, Member { name: if stored.is_empty() { "./" } else { stored }.into(), target, size, header });
    if let Some(content) = content {
        let copied = content.copy_to(output, size).await?;
        output.put(&vec![0; (size - copied) as usize + padding(size)]);
        if copied < size {
            return Err(format!("{name}: the file shrank while it was read").into());
        }
    }
    Ok(())
}

async fn read(call: &Call<'_>, input: &Reader, folder: &Path, wanted: &[String]) -> Result {
    let glob = |name: &String| match name.trim_end_matches('/').as_bytes() {
        pattern if call.has("wildcards") => Glob::new(pattern, false),
        name => Glob::new(&backslashed(name, SPECIAL), false),
    };
    let (globs, mut found): (Vec<_>, _) = (wanted.iter().map(glob).collect(), BTreeSet::new());
    let (mut destination, nowhere) = (Destination::new(folder.into()), Writer::new(Rc::new(Sink::Null)));
    while let Some(member) = read_member(input).await? {
        let covering: Vec<_> = (0..globs.len()).filter(|at| covers(&globs[*at], &member.name)).collect();
        found.extend(covering.iter().copied());
        let output = match (wanted.is_empty() || !covering.is_empty()) && !is_excluded(call, &member.name) {
            true if call.has("t") => list(call, &member).map(|()| None)?,
            true => call.attempt(begin(call, &mut destination, &member).await).flatten(),
            false => None,
        };
        if input.copy_to(output.as_ref().unwrap_or(&nowhere), member.size).await? < member.size {
            return Err(CUT_OFF.into());
        }
        input.exactly(padding(member.size)).await?;
        let time = member.header.mtime().ok().and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds)));
        output.filter(|_| !call.has("O")).map_or(Ok(()), |output| close(output, time))?;
    }
    // The packing's checksum comes last.
    input.copy_to(&nowhere, u64::MAX).await?;
    for made in destination.make_links() {
        call.attempt(made);
    }
    for (_, name) in wanted.iter().enumerate().filter(|(at, _)| !found.contains(at)) {
        call.fail(format_args!("{name}: Not found in archive"));
    }
    Ok(())
}

fn list(call: &Call<'_>, Member { name, target, size, header }: &Member) -> Result {
    if !call.has("v") {
        call.out.line(name);
        return Ok(());
    }
    let (kind, link) = match header.entry_type() {
        EntryType::Directory => ('d', String::new()),
        EntryType::Symlink => ('l', format!(" -> {target}")),
        EntryType::Link => ('h', format!(" link to {target}")),
        _ => ('f', String::new()),
    };
    let name_or = |name: Option<&[u8]>, id: std::io::Result<u64>| match name {
        None | Some([]) => id.unwrap_or(0).to_string(),
        Some(name) => String::from_utf8_lossy(name).into(),
    };
    let owner = format!(
        "{}/{}",
        name_or(header.username_bytes(), header.uid()),
        name_or(header.groupname_bytes(), header.gid())
    );
    let time = dates::from_seconds(Some(header.mtime()? as i64))?
        .to_zoned(dates::zone(call.shell.variables.exported_text("TZ"))?);
    let (letters, width) = (mode_letters(kind, header.mode()?), 18usize.saturating_sub(owner.len()));
    call.out.line(format_args!("{letters} {owner} {size:width$} {} {name}{link}", dates::format(b"%F %R", &time)?));
    Ok(())
}

/// Makes the member, and returns where its content goes.
async fn begin(call: &Call<'_>, destination: &mut Destination, member: &Member) -> Result<Option<Writer>> {
    let strips = call.number("strip-components")?.unwrap_or(0);
    let stripped =
        |name: &str| name.split('/').filter(|part| !part.is_empty()).skip(strips).collect::<Vec<_>>().join("/");
    let name = stripped(&member.name);
    if name.is_empty() {
        return Ok(None);
    }
    tell(call, &member.name);
    match member.header.entry_type() {
        _ if call.has("O") => return Ok(Some(call.out.clone())),
        EntryType::Regular | EntryType::Continuous if !member.name.ends_with('/') => {
            return destination.create(&name).map(Some);
        }
        EntryType::Directory | EntryType::Regular => destination.make_folder(&name)?,
        EntryType::Symlink => destination.add_link(&name, member.target.clone())?,
        // A file cannot have two names here, so this one is a copy.
        EntryType::Link => {
            let original = Reader::new(open(&destination.path(&stripped(&member.target))?).about(&member.target)?);
            let copy = destination.create(&name)?;
            original.copy_to(&copy, u64::MAX).await?;
            copy.finish()?;
        }
        _ => return Err(format!("{name}: only files, folders and links can be extracted").into()),
    }
    Ok(None)
}
