//! Commands that make or remove a name: `mkdir`, `rmdir`, `touch`, `mktemp` and `truncate`.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use crate::commands::call::{Call, Command, command};
use crate::system::error::{About, Result};
use crate::system::files::{join, random};
use crate::text::dates;
use crate::text::units::size;

pub const COMMANDS: &[Command] = &[
    command!("mkdir", mkdir, "p|parents v|verbose"),
    command!("rmdir", rmdir, "p|parents"),
    command!("touch", touch, "c|no-create d|date= r|reference= t="),
    command!("mktemp", mktemp, "d|directory p|tmpdir= t u|dry-run suffix="),
    command!("truncate", truncate, "s|size="),
];

async fn mkdir(call: &mut Call<'_>) -> Result {
    for name in call.some_names()? {
        let mut missing = vec![&*name];
        if call.has("p") && !name.is_empty() {
            let above = Path::new(&name).ancestors().filter_map(Path::to_str);
            missing = above.take_while(|name| !name.is_empty() && !call.shell.path(name).is_dir()).collect();
        }
        for name in missing.into_iter().rev() {
            let path = call.shell.path(name.trim_end_matches('/'));
            // Someone else may have made it just now.
            let made =
                fs::create_dir(&path).or_else(|error| if call.has("p") && path.is_dir() { Ok(()) } else { Err(error) });
            if call.attempt(made.about(format_args!("cannot create directory '{name}'"))).is_none() {
                break;
            } else if call.has("v") {
                call.out.line(format_args!("mkdir: created directory '{name}'"));
            }
        }
    }
    Ok(())
}

async fn rmdir(call: &mut Call<'_>) -> Result {
    for name in call.some_names()? {
        let above = Path::new(&name)
            .ancestors()
            .skip(1)
            .filter_map(Path::to_str)
            .filter(|name| call.has("p") && !name.is_empty());
        let remove = |name: &str| match name.trim_end_matches('/') {
            name if matches!(name.rsplit('/').next(), Some("." | "..")) => {
                Err(format!("refusing to remove '{name}'").into())
            }
            name => fs::remove_dir(call.shell.path(name)).about(format_args!("failed to remove '{name}'")),
        };
        call.attempt([&*name].into_iter().chain(above).try_for_each(remove));
    }
    Ok(())
}

async fn touch(call: &mut Call<'_>) -> Result {
    let zone = dates::zone(call.shell.variables.exported_text("TZ"))?;
    let time = match (call.text("r")?, call.value("d"), call.text("t")?) {
        (Some(name), None, None) => fs::metadata(call.shell.path(name)).about(name)?.modified()?,
        (None, Some(date), None) => dates::parse(date, zone)?.timestamp().into(),
        (None, None, Some(stamp)) => {
            let time = jiff::civil::DateTime::strptime(
                if stamp.contains('.') { "%Y%m%d%H%M.%S" } else { "%Y%m%d%H%M" },
                stamp,
            );
            time.and_then(|time| zone.to_timestamp(time)).map_err(|_| "-t takes CCYYMMDDhhmm[.ss]")?.into()
        }
        (None, None, None) => SystemTime::now(),
        _ => return Err("give only one of -d, -r and -t".into()),
    };
    for name in call.some_names()? {
        let path = call.shell.path(&name);
        if !call.shell.is_special(&name) && (!call.has("c") || path.exists()) {
            let file =
                if path.is_dir() { File::open(&path) } else { File::options().append(true).create(true).open(&path) };
            call.attempt(file.and_then(|file| file.set_modified(time)).about(format_args!("cannot touch '{name}'")));
        }
    }
    Ok(())
}

async fn mktemp(call: &mut Call<'_>) -> Result {
    const LETTERS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    let template = call.names_or("tmp.XXXXXXXXXX")?.remove(0);
    let (start, end) = template.split_at(template.rfind("XXX").ok_or("too few X's in the template")? + 3);
    let mut name = start.trim_end_matches('X').to_owned();
    name.extend((name.len()..start.len()).map(|_| char::from(LETTERS[(random() % LETTERS.len() as u64) as usize])));
    name.extend([end, call.text("suffix")?.unwrap_or_default()]);
    let usual = String::from_utf8_lossy(call.shell.variables.exported_text("TMPDIR").unwrap_or(b"/tmp"));
    let folder = call.text("p")?.unwrap_or(if call.has("t") || call.operands.is_empty() { &usual } else { "" });
    let name = join(folder, &name);
    if !call.has("u") {
        let path = call.shell.path(&name);
        if call.has("d") { fs::create_dir(path) } else { File::create_new(path).map(drop) }.about(&name)?;
    }
    call.out.line(name);
    Ok(())
}

async fn truncate(call: &mut Call<'_>) -> Result {
    let given = call.value("s").ok_or("give a size with -s")?;
    let (sign, amount) = given.split_at(usize::from(matches!(given, [b'+' | b'-', ..])));
    let amount = size(amount)?;
    for name in call.some_names()? {
        let file = File::options().write(true).create(true).truncate(false).open(call.shell.path(&name));
        let resized = file.and_then(|file| match sign {
            b"+" => file.set_len(file.metadata()?.len().saturating_add(amount)),
            b"-" => file.set_len(file.metadata()?.len().saturating_sub(amount)),
            _ => file.set_len(amount),
        });
        call.attempt(resized.about(name));
    }
    Ok(())
}
