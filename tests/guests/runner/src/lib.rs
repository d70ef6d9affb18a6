//! A stranger's plugin that starts programs through the SDK.

use std::time::Duration;

use creel_sdk::Result;
use creel_sdk::program::{self, Child, Command, Stream};

/// Run a program to its end.
#[creel_sdk::tool]
fn run_program(program: String, args: Vec<String>, input: Option<String>, seconds: Option<f64>) -> Result<String> {
    let mut command = Command::new(program);
    command.args(args).current_dir("docs").env("GREETING", "hello");
    if let Some(input) = input {
        command.stdin(input);
    }
    if let Some(seconds) = seconds {
        command.timeout(Duration::from_secs_f64(seconds));
    }
    Ok(String::from_utf8(command.output()?.ok()?.stdout)?)
}

/// Start `cat` in the background.
#[creel_sdk::tool]
fn start_cat() -> Result<u32> {
    Ok(Command::new("cat").keep_stdin_open().background()?.id())
}

/// Give a background program its last input, and return its output.
#[creel_sdk::tool]
fn finish(id: u32, input: String) -> Result<String> {
    let child = Child::with_id(id);
    child.write(input.as_bytes())?;
    child.close_stdin()?;
    child.wait()?;
    Ok(String::from_utf8(child.read_all(Stream::Stdout)?)?)
}

/// The programs that it may start, and those that it has in the background.
#[creel_sdk::tool]
fn programs() -> Result<(Vec<String>, Vec<String>)> {
    let running = program::background()?.into_iter().map(|status| status.command).collect();
    Ok((creel_sdk::context().programs, running))
}

creel_sdk::plugin! {
    tools: [run_program, start_cat, finish, programs],
    needs: [read("docs"), program("sh"), program("cat"), program("git")],
}
