//! `process`: looks at, writes to and ends the session's background programs.

use std::ops::Range;
use std::time::Duration;

use creel_sdk::program::{self, Child, Status, Stream};
use creel_sdk::schemars::JsonSchema;
use creel_sdk::serde::Deserialize;
use creel_sdk::{Context, Output, Result, json};

use crate::background::wait_for_output;
use crate::report::{Ending, Printed, Report};

const DEFAULT_LINES: u64 = 200;
const LISTED_COMMAND_CHARS: usize = 200;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(crate = "creel_sdk::serde", rename_all = "lowercase")]
#[schemars(crate = "creel_sdk::schemars")]
pub enum Action {
    List,
    Poll,
    Log,
    Write,
    Kill,
}

/// Manage exec's background programs. poll gives new output; log gives lines, by default the last 200; write sends data
/// to stdin.
#[creel_sdk::tool(rename_all = "camelCase")]
pub fn process(
    action: Action,
    session_id: Option<u32>,
    data: Option<String>,
    eof: Option<bool>,
    offset: Option<u64>,
    limit: Option<u64>,
    /// Milliseconds that poll waits.
    timeout: Option<u64>,
) -> Result<Output> {
    let context = creel_sdk::context();
    let child = session_id.map(Child::with_id).ok_or("give a sessionId; the action list shows them");
    match action {
        Action::List => list(),
        Action::Poll => poll(child?, Duration::from_millis(timeout.unwrap_or(0)), &context),
        Action::Log => log(child?, offset, limit, &context),
        Action::Write => write(child?, &data.unwrap_or_default(), eof.unwrap_or(false)),
        Action::Kill => kill(child?, &context),
    }
}

fn list() -> Result<Output> {
    let (mut lines, mut sessions) = (Vec::new(), Vec::new());
    for status in program::background()? {
        let ending = Ending::of(&status);
        let command = status.command.split_whitespace().collect::<Vec<_>>().join(" ");
        let command: String = command.chars().take(LISTED_COMMAND_CHARS).collect();
        lines.push(format!("{} [{ending}] {:.0} s: {command}", status.id, status.seconds));
        sessions.push(json!({
            "sessionId": status.id, "status": ending.status(), "exitCode": status.exit_code, "command": command,
        }));
    }
    let text = if lines.is_empty() { "No background programs.".into() } else { lines.join("\n") };
    Ok(Output::new().text(text).data(json!({ "sessions": sessions })))
}

fn poll(child: Child, patience: Duration, context: &Context) -> Result<Output> {
    // The wait must leave the call time to answer.
    let most = Duration::try_from_secs_f64(context.timeout_seconds * 0.9).unwrap_or_default();
    Report::of_unread(&wait_for_output(child, patience.min(most))?).in_background(child).into_output(context)
}

fn write(child: Child, data: &str, eof: bool) -> Result<Output> {
    if data.is_empty() && !eof {
        return Err("write needs data, or eof: true".into());
    }
    child.write(data.as_bytes())?;
    if eof {
        child.close_stdin()?;
    }
    Ok(Output::new().text(format!("Wrote {} bytes{}.", data.len(), if eof { ", and closed stdin" } else { "" })))
}

fn kill(child: Child, context: &Context) -> Result<Output> {
    child.kill()?;
    Report::of_unread(&child.status()?).in_background(child).whatever_its_ending().into_output(context)
}

/// The same lines of each stream. `offset` counts from 0.
fn log(child: Child, offset: Option<u64>, limit: Option<u64>, context: &Context) -> Result<Output> {
    let status = child.status()?;
    let (stdout, stdout_note) = lines_of(&status, Stream::Stdout, offset, limit)?;
    let (stderr, stderr_note) = lines_of(&status, Stream::Stderr, offset, limit)?;
    let mut report = Report::new(stdout, stderr, Ending::of(&status));
    report.notes.extend([stdout_note, stderr_note].into_iter().flatten());
    report.in_background(child).whatever_its_ending().into_output(context)
}

/// Those lines, and a note if there are others.
fn lines_of(
    status: &Status,
    stream: Stream,
    offset: Option<u64>,
    limit: Option<u64>,
) -> Result<(Printed, Option<String>)> {
    let (name, length) = match stream {
        Stream::Stdout => ("stdout", status.stdout_bytes),
        Stream::Stderr => ("stderr", status.stderr_bytes),
    };
    let child = Child::with_id(status.id);
    let all = Printed::by(child, stream, 0..length);
    let mut total: u64 = 0;
    for_each_line_end(&all, |_| total += 1)?;
    let first = offset.unwrap_or(total.saturating_sub(limit.unwrap_or(DEFAULT_LINES))).min(total);
    let lines = first..limit.map_or(total, |limit| first.saturating_add(limit).min(total));
    let count = lines.end - lines.start;
    let note = (count < total).then(|| format!("[{name}: {count} of {total} lines, from offset {first}]"));
    Ok((Printed::by(child, stream, bytes_of(&all, &lines)?), note))
}

fn bytes_of(all: &Printed, lines: &Range<u64>) -> Result<Range<u64>> {
    let (mut bytes, mut passed) = (0..0, 0);
    for_each_line_end(all, |end| {
        passed += 1;
        if passed == lines.start {
            bytes.start = end;
        }
        if passed == lines.end {
            bytes.end = end;
        }
    })?;
    Ok(bytes)
}

/// Gives the offset that follows each line. The last line need not end in a line break.
fn for_each_line_end(all: &Printed, mut visit: impl FnMut(u64)) -> Result<()> {
    let mut offset = 0;
    for chunk in all.chunks() {
        for byte in chunk? {
            offset += 1;
            if byte == b'\n' || offset == all.len() {
                visit(offset);
            }
        }
    }
    Ok(())
}
