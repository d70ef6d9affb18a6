//! Prints changes: exactly, for `git apply`, or coloured and paged, for a person.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::process::{Command, Stdio};

use creel_admin::{LineCounts, PatchFor, Review, tally};
use creel_core::text::{listed, one_line, printable};
use creel_runtime::Error;

use crate::outcome::Result;
use crate::output::{note, say};
use crate::terminal::region::has_styles;

/// How many names a warning gives.
const MAX_NAMED: usize = 10;
/// The shell's status for a command that it cannot find.
const NOT_FOUND: i32 = 127;

pub fn print_diff(review: &Review) -> Result<()> {
    if review.files.is_empty() {
        note(if review.has_git_changes { "Only a .git has changed." } else { "No changes." });
        return Ok(());
    }
    let written = if io::stdout().is_terminal() {
        let mut patch = Vec::new();
        review.write_patch(PatchFor::Reading, &mut patch).inspect(|_| page(&coloured(&String::from_utf8_lossy(&patch))))
    } else {
        let mut stdout = BufWriter::new(io::stdout().lock());
        review.write_patch(PatchFor::GitApply, &mut stdout).and_then(|incomplete| stdout.flush().map(|()| incomplete))
    };
    match written {
        Ok(incomplete) if incomplete.is_empty() => {}
        Ok(incomplete) => {
            let names = listed(incomplete.iter().take(MAX_NAMED).map(|name| one_line(name)));
            let more = if incomplete.len() > MAX_NAMED { ", and more" } else { "" };
            note(format_args!(
                "A diff cannot hold empty folders, most modes, or huge or unkept files. It lacks: {names}{more}"
            ));
        }
        Err(gone) if gone.kind() == ErrorKind::BrokenPipe => {}
        Err(error) => return Err(unreadable(&error)),
    }
    Ok(())
}

pub fn print_stat(review: &Review) -> Result<()> {
    for file in &review.files {
        let lines = match file.line_counts().map_err(|error| unreadable(&error))? {
            Some(LineCounts { added, removed }) => format!("+{added} -{removed}"),
            None => "-".into(),
        };
        say(format_args!("{:8} {lines:>13}  {}", file.kind(), one_line(&file.name())));
    }
    say(tally(review));
    Ok(())
}

fn unreadable(error: &io::Error) -> Error {
    Error::Failed(format!("the changes cannot be shown: {error}"))
}

/// Nothing in the files themselves can steer the terminal.
fn coloured(patch: &str) -> String {
    let (mut shown, mut is_in_header) = (String::new(), false);
    for line in patch.split_terminator('\n') {
        is_in_header = line.starts_with("diff ") || (is_in_header && !line.starts_with("@@"));
        let style = match line.as_bytes().first() {
            _ if is_in_header => Some("1"),
            Some(b'@') => Some("36"),
            Some(b'+') => Some("32"),
            Some(b'-') => Some("31"),
            _ => None,
        };
        shown += &match style.filter(|_| has_styles()) {
            Some(style) => format!("\x1b[{style}m{}\x1b[0m\n", printable(line)),
            None => format!("{}\n", printable(line)),
        };
    }
    shown
}

/// Through `$PAGER`, or else `less`, which is told to keep colours and to quit if the text fits.
fn page(text: &str) {
    let pager = std::env::var_os("PAGER").unwrap_or("less".into());
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(&pager).stdin(Stdio::piped()).stderr(Stdio::null());
    command.env("LESS", std::env::var_os("LESS").unwrap_or("FRX".into()));
    let mut run = || {
        let mut child = command.spawn()?;
        // The reader may quit before the end.
        let _ = child.stdin.take().map(|mut input| input.write_all(text.as_bytes()));
        child.wait()
    };
    if pager.is_empty() || !run().is_ok_and(|status| status.code() != Some(NOT_FOUND)) {
        let _ = io::stdout().write_all(text.as_bytes());
    }
}
