//! `patch`, for unified diffs. Unlike GNU's, it applies all of a patch or none of it.

mod hunk;
mod plan;
mod unified;

use bstr::ByteSlice;

use self::plan::Plan;
use self::unified::Section;
use super::call::{Call, Command, command};
use crate::system::error::{About, Result};
use crate::system::files::last_name;
use crate::text::escapes::single_quoted;

pub const COMMANDS: &[Command] =
    &[command!("patch", patch, "i|input= p|strip= R|reverse s|silent|quiet dry-run no-backup-if-mismatch", 2)];

const DOES_NOT_APPLY: i32 = 1;

async fn patch(call: &mut Call<'_>) -> Result {
    let names = call.names()?;
    let (target, input) = match (&names[..], call.text("i")?) {
        ([] | [_], input) => (names.first(), input.unwrap_or("-")),
        ([target, input], None) => (Some(target), input.as_str()),
        _ => return Err("give at most one file to change, and one patch".into()),
    };
    let strip = call.number("p")?;
    let sections = unified::read(&call.open(input)?.all().await?)?;
    let (mut plan, mut report) = (Plan::new(call), Vec::new());
    for mut section in sections {
        if call.has("R") {
            section.reverse();
        }
        let name = target.cloned().map_or_else(|| choose_name(&plan, &section, strip), Ok);
        let Some(lines) = call.attempt(name.and_then(|name| prepare(call, &mut plan, &section, &name))) else {
            call.warn("no file was changed");
            return call.exit(DOES_NOT_APPLY);
        };
        report.extend(lines);
        call.out.pace().await?;
    }
    plan.carry_out()?;
    report.iter().filter(|_| !call.has("s")).for_each(|line| call.out.line(line));
    Ok(())
}

/// `name` without its first `strip` folders, or without any. A patch may not lead out of the current folder.
fn stripped(name: &str, strip: Option<usize>) -> Option<&str> {
    let rest = match strip {
        _ if name == "/dev/null" => return None,
        Some(count) => (0..count).try_fold(name, |rest, _| Some(rest.split_once('/')?.1.trim_start_matches('/')))?,
        None => last_name(name),
    };
    Some(rest).filter(|rest| !rest.is_empty() && !rest.starts_with('/') && !rest.split('/').any(|part| part == ".."))
}

/// Of the header's two names, GNU takes one that exists, and then the shorter.
fn choose_name(plan: &Plan<'_>, section: &Section, strip: Option<usize>) -> Result<String> {
    let names = [&section.old, &section.new].into_iter().filter_map(|side| stripped(&side.name, strip));
    let best =
        names.min_by_key(|name| (!plan.exists(name), name.split('/').count(), last_name(name).len(), name.len()));
    let missing = || format!("{}: -p leaves no name inside this folder; give another -p, or a file", section.new.name);
    Ok(best.ok_or_else(missing)?.into())
}

/// Adds the section's change to the plan, and gives the lines that report it.
fn prepare(call: &Call<'_>, plan: &mut Plan<'_>, section: &Section, name: &str) -> Result<Vec<String>> {
    let starts_empty = section.hunks.iter().all(|hunk| hunk.old.is_empty() && hunk.old_start == 0);
    let before = match plan.read(name)? {
        None if !starts_empty => return Err(format!("{name}: No such file or directory; is -p right?").into()),
        Some(text) if section.old.is_absent && !text.is_empty() => {
            return Err(format!("{name}: the patch would create it, but it exists").into());
        }
        text => text.unwrap_or_default(),
    };
    let (after, moves) = hunk::apply(&section.hunks, &before).about(name)?;
    if section.new.is_absent && !after.is_empty() {
        return Err(format!("{name}: the patch would remove it, but it holds other lines too").into());
    }
    if !call.has("dry-run") {
        if !moves.is_empty() && !call.has("no-backup-if-mismatch") && !plan.changes(name) {
            plan.set(&format!("{name}.orig"), Some(before))?;
        }
        plan.set(name, Some(after).filter(|_| !section.new.is_absent))?;
    }
    let is_plain = !name.contains(|letter| " !\"$&'()*;<=>?[\\^`|".contains(letter));
    let shown = if is_plain { name.into() } else { single_quoted(name.as_bytes()) };
    let heading = format!("{} file {}", if call.has("dry-run") { "checking" } else { "patching" }, shown.as_bstr());
    let notice = section.is_crlf.then(|| "(Stripping trailing CRs from patch; use --binary to disable.)".into());
    Ok(notice.into_iter().chain([heading]).chain(moves).collect())
}
