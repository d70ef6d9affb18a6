//! Puts what a script or a program printed, and how it ended, into a tool's result.

mod excerpt;
mod kept;
mod printed;
mod readable;

use std::fmt;

use creel_sdk::program::{Child, Status, Stream};
use creel_sdk::{Context, Output, Result, json};
use excerpt::Excerpt;
use kept::Keeper;
pub use printed::Printed;

/// The host stops a program when it has printed about so much.
const ENDLESS_BYTES: u64 = 255 << 20;

pub enum Ending {
    Running,
    Exited(i32),
    Stopped(String),
}

pub struct Report {
    stdout: Printed,
    stderr: Printed,
    ending: Ending,
    pub notes: Vec<String>,
    background: Option<Child>,
    fails_with_program: bool,
}

impl Ending {
    pub fn of(status: &Status) -> Self {
        match (&status.stopped, status.exit_code) {
            _ if status.running => Self::Running,
            (None, Some(code)) => Self::Exited(code),
            (cause, _) => Self::Stopped(cause.clone().unwrap_or_default()),
        }
    }

    pub fn status(&self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Exited(0) => "completed",
            Self::Exited(_) | Self::Stopped(_) => "failed",
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => f.write_str("running"),
            Self::Exited(code) => write!(f, "exit code {code}"),
            Self::Stopped(cause) => match cause.strip_prefix("the program was stopped") {
                Some(rest) => write!(f, "stopped{rest}"),
                None => write!(f, "stopped: {cause}"),
            },
        }
    }
}

impl Report {
    pub fn new(stdout: Printed, stderr: Printed, ending: Ending) -> Self {
        Self { stdout, stderr, ending, notes: Vec::new(), background: None, fails_with_program: true }
    }

    /// What the program has printed since any call last read.
    pub fn of_unread(status: &Status) -> Self {
        let child = Child::with_id(status.id);
        let stdout = Printed::by(child, Stream::Stdout, status.stdout_read..status.stdout_bytes);
        let stderr = Printed::by(child, Stream::Stderr, status.stderr_read..status.stderr_bytes);
        Self::new(stdout, stderr, Ending::of(status))
    }

    pub fn in_background(self, child: Child) -> Self {
        Self { background: Some(child), ..self }
    }

    /// The call has done what it was asked to, even if the program failed.
    pub fn whatever_its_ending(self) -> Self {
        Self { fails_with_program: false, ..self }
    }

    pub fn into_output(self, context: &Context) -> Result<Output> {
        let [stdout, stderr] = self.excerpts(context)?;
        let has_programs = !context.programs.is_empty();
        let mut parts =
            if has_programs { readable::parts(&stdout, &stderr) } else { vec![stdout.clone(), stderr.clone()] };
        parts.extend(self.notes);
        let mut data = json!({ "stdout": stdout, "stderr": stderr, "exitCode": null });
        match &self.ending {
            Ending::Running => {}
            Ending::Exited(code) => data["exitCode"] = json!(code),
            Ending::Stopped(cause) => data["stopped"] = json!(cause),
        }
        if let Some(child) = self.background {
            data["sessionId"] = json!(child.id());
            data["status"] = json!(self.ending.status());
            parts.push(format!("[sessionId {}: {}]", child.id(), self.ending));
        } else if !matches!(self.ending, Ending::Exited(0)) {
            parts.push(format!("[{}]", self.ending));
        }
        let output = Output::new().text(join(&parts)).data(data);
        let has_failed = !matches!(self.ending, Ending::Running | Ending::Exited(0));
        Ok(if has_failed && self.fails_with_program { output.failed() } else { output })
    }

    /// Each stream, or its start and its end with a note between them.
    fn excerpts(&self, context: &Context) -> Result<[String; 2]> {
        let has_programs = !context.programs.is_empty();
        let for_notes = if has_programs { 2000 } else { 750 };
        // Each stream is in the text and in the data.
        let room = context.output_bytes.saturating_sub(for_notes).max(context.output_bytes / 4) / 4;
        let is_endless =
            matches!(self.ending, Ending::Stopped(_)) && self.stdout.len() + self.stderr.len() >= ENDLESS_BYTES;
        let mut keeper = Keeper::new(context.write_bytes.min(context.program_write_bytes));
        let mut show = |name: &str, printed: &Printed| -> Result<String> {
            let Excerpt { start, left_out, end } = Excerpt::of(printed, room)?;
            if left_out == 0 {
                return Ok(start);
            }
            let rest = if !has_programs {
                "Redirect the output to a file in /tmp, and read that.".into()
            } else if is_endless {
                "Endless output is not kept.".into()
            } else {
                match keeper.keep(name, printed) {
                    Ok(path) => format!("The whole {name} is in {}", path.display()),
                    Err(cause) => format!("The whole {name} could not be kept: {cause}."),
                }
            };
            Ok(join(&[start, format!("[{left_out} more bytes. {rest}]\n"), end]))
        };
        Ok([show("stdout", &self.stdout)?, show("stderr", &self.stderr)?])
    }
}

/// Each part begins on a new line.
fn join(parts: &[String]) -> String {
    let mut text = String::new();
    for part in parts.iter().filter(|part| !part.is_empty()) {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text.push_str(part);
    }
    text
}
