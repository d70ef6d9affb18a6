//! `zip` and `unzip`.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Read, Write};
use std::rc::Rc;

use jiff::tz::TimeZone;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::members::{Destination, close};
use super::zip_times;
use crate::commands::call::{Call, Command, command};
use crate::system::error::{About, Error, Result};
use crate::system::files::{join, last_name, modified};
use crate::system::stream::{CHUNK_BYTES, Sink};
use crate::system::walk::{Entry, Walk};
use crate::system::writer::Writer;
use crate::text::dates;
use crate::text::glob::Glob;

pub const COMMANDS: &[Command] = &[
    command!("zip", zip, "0 9 j|junk-paths q|quiet r|recurse-paths x|exclude=*", 12),
    command!("unzip", unzip, "d= j l n o p q t x=* Z 1", 9),
];

type Archive = ZipArchive<BufReader<File>>;

impl From<ZipError> for Error {
    fn from(error: ZipError) -> Self {
        if let ZipError::Io(error) = error { error.into() } else { Self::Failed(error.to_string()) }
    }
}

fn open(call: &Call<'_>, name: &str) -> Result<Archive> {
    ZipArchive::new(BufReader::new(File::open(call.shell.path(name)).about(name)?)).map_err(Error::from).about(name)
}

fn zone(call: &Call<'_>) -> Result<TimeZone> {
    dates::zone(call.shell.variables.exported_text("TZ"))
}

fn is_excluded(call: &Call<'_>, name: &str) -> bool {
    call.values("x")
        .any(|pattern| Glob::new(pattern.strip_prefix(b"./").unwrap_or(pattern), false).matches(name.as_bytes()))
}

async fn zip(call: &mut Call<'_>) -> Result {
    let mut names = call.some_names()?;
    let mut archive = names.remove(0);
    if archive == "-" {
        return Err("give the archive a name; it cannot go to stdout".into());
    } else if !last_name(&archive).contains('.') {
        archive += ".zip";
    }
    let (path, mut members, mut stored) = (call.shell.path(&archive), Vec::new(), BTreeSet::new());
    for top in &names {
        for entry in
            Walk::new(&call.shell.folder, top).following_links(true).take(if call.has("r") { usize::MAX } else { 1 })
        {
            let Some(entry) = call.attempt(entry) else { continue };
            let parts = entry.name.split('/').filter(|part| !matches!(*part, "" | "." | ".."));
            let name = if call.has("j") { last_name(&entry.name).into() } else { parts.collect::<Vec<_>>().join("/") };
            let is_left_out = name.is_empty() || entry.path == path || (call.has("j") && entry.kind.is_dir());
            let name = name + if entry.kind.is_dir() { "/" } else { "" };
            if is_left_out || is_excluded(call, &name) {
                continue;
            } else if stored.insert(name.clone()) {
                members.push((name, entry));
            } else if call.has("j") {
                return Err(format!("two files would both be called {name}").into());
            }
        }
    }
    if members.is_empty() {
        return Err("nothing to do".into());
    }
    let old = path.exists().then(|| open(call, &archive)).transpose()?;
    let output = call.replace(&archive)?;
    let Sink::File(file) = &**output.sink() else { return Err(format!("{archive}: it must be a file").into()) };
    let mut writer = ZipWriter::new(BufWriter::with_capacity(CHUNK_BYTES, &file.file));
    let mut members: VecDeque<_> = members.into();
    if let Some(mut old) = old {
        for index in 0..old.len() {
            let kept = old.by_index_raw(index)?;
            let at = members.iter().position(|(name, _)| name.as_bytes() == kept.name_raw());
            match at.and_then(|at| members.remove(at)) {
                Some((name, entry)) => add(call, &mut writer, "updating", &name, &entry).await?,
                None => writer.raw_copy_file(kept)?,
            }
        }
    }
    for (name, entry) in &members {
        add(call, &mut writer, "  adding", name, entry).await?;
    }
    writer.finish()?.flush()?;
    output.finish()
}

async fn add(
    call: &Call<'_>,
    writer: &mut ZipWriter<BufWriter<&File>>,
    verb: &str,
    name: &str,
    entry: &Entry,
) -> Result {
    let found = fs::metadata(&entry.path).about(&entry.name)?;
    let options = zip_times::options_with(&modified(&found).to_zoned(zone(call)?))?
        .unix_permissions(call.shell.mode(&entry.path, &found))
        .large_file(found.len() >= u32::MAX.into());
    let options = match call.has("0") {
        true => options.compression_method(CompressionMethod::Stored),
        false => options.compression_method(CompressionMethod::Deflated).compression_level(call.has("9").then_some(9)),
    };
    if !call.has("q") {
        call.out.line(format_args!("{verb}: {name}"));
    }
    if found.is_dir() {
        return Ok(writer.add_directory(name, options)?);
    }
    let input = call.open(&entry.path.to_string_lossy())?;
    writer.start_file(name, options)?;
    while let Some(chunk) = input.chunk().await? {
        writer.write_all(&chunk)?;
    }
    Ok(())
}

async fn unzip(call: &mut Call<'_>) -> Result {
    let mut patterns = call.some_names()?;
    let mut name = patterns.remove(0);
    if !call.shell.path(&name).is_file() && call.shell.path(&format!("{name}.zip")).is_file() {
        name += ".zip";
    }
    if call.has("Z") != call.has("1") {
        return Err("-Z and -1 work only together".into());
    }
    let (mut archive, globs) =
        (open(call, &name)?, Vec::from_iter(patterns.iter().map(|text| Glob::new(text.as_bytes(), false))));
    let (mut chosen, mut unmatched) = (Vec::new(), BTreeSet::from_iter(0..globs.len()));
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index)?.name()?.into_owned();
        let matching: Vec<_> = (0..globs.len()).filter(|at| globs[*at].matches(member.as_bytes())).collect();
        unmatched.retain(|at| !matching.contains(at));
        if (globs.is_empty() || !matching.is_empty()) && !is_excluded(call, &member) {
            chosen.push((index, member));
        }
    }
    if call.last_of(&["p", "q", "Z"]).is_none() {
        call.out.line(format_args!("Archive:  {name}"));
    }
    match call.last_of(&["l", "Z"]) {
        Some("Z") => chosen.iter().for_each(|(_, member)| call.out.line(member)),
        Some(_) => list(call, &mut archive, &chosen)?,
        None => {
            let mut destination = Destination::new(call.shell.path(call.text("d")?.unwrap_or(".")));
            for (index, member) in &chosen {
                if call
                    .attempt(extract(call, &mut archive, *index, member, &mut destination).await.about(member))
                    .is_none()
                {
                    call.status.set(2);
                }
                call.out.pace().await?;
            }
            for made in destination.make_links() {
                call.attempt(made);
            }
        }
    }
    for at in unmatched {
        call.warn(format_args!("filename not matched: {}", patterns[at]));
        call.status.set(11);
    }
    if call.has("t") && call.status.get() == 0 {
        call.out.line(format_args!("No errors detected in compressed data of {name}."));
    }
    Ok(())
}

fn list(call: &Call<'_>, archive: &mut Archive, chosen: &[(usize, String)]) -> Result {
    call.out.line("  Length      Date    Time    Name\n---------  ---------- -----   ----");
    let (mut total, zone) = (0u64, zone(call)?);
    for (index, name) in chosen {
        let member = archive.by_index_raw(*index)?;
        let date = zip_times::shown(&member, &zone);
        call.out.line(format_args!("{:9}  {date}   {name}", member.size()));
        total = total.saturating_add(member.size());
    }
    let plural = if chosen.len() == 1 { "" } else { "s" };
    call.out.line(format_args!("---------{0:21}-------\n{total:9}{0:21}{1} file{plural}", "", chosen.len()));
    Ok(())
}

async fn extract(
    call: &Call<'_>,
    archive: &mut Archive,
    index: usize,
    whole_name: &str,
    destination: &mut Destination,
) -> Result {
    let (mut member, name) = (archive.by_index(index)?, if call.has("j") { last_name(whole_name) } else { whole_name });
    let tell = |verb: &str| {
        if !call.has("q") {
            let folder = call.text("d").ok().flatten().unwrap_or_default();
            call.out.line(format_args!("{verb:>11}: {}", join(folder, name)));
        }
    };
    let output = if call.has("p") {
        call.out.clone()
    } else if call.has("t") {
        tell("testing");
        Writer::new(Rc::new(Sink::Null))
    } else if whole_name.ends_with('/') {
        return if call.has("j") { Ok(()) } else { destination.make_folder(name).map(|()| tell("creating")) };
    } else if !call.has("o") && fs::symlink_metadata(destination.path(name)?).is_ok() {
        if !call.has("n") {
            call.warn(format_args!("{name} exists, and was kept; -o overwrites it"));
            call.status.update(|status| status.max(1));
        }
        return Ok(());
    } else if member.is_symlink() {
        return destination.add_link(name, std::io::read_to_string(member.take(4096))?).map(|()| tell("linking"));
    } else {
        tell("inflating");
        destination.create(name)?
    };
    let mut chunk = vec![0; 32 << 10];
    loop {
        match member.read(&mut chunk) {
            Ok(0) => break,
            Ok(count) => output.put(&chunk[..count]),
            Err(error) => return Err(error.into()),
        }
        output.pace().await?;
    }
    let time = zone(call).ok().filter(|_| !call.has("p")).and_then(|zone| zip_times::modified(&member, &zone));
    close(output, time.map(Into::into))
}
