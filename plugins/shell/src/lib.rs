//! `exec`: a bash-compatible shell whose commands are all built in. It checks no permissions: the host does.

mod capped;
mod curl;
mod disk;
mod duration;
mod endless;
mod file_commands;
mod foresee;
mod generators;
mod halt;
mod interpreter;
mod lock;
mod pipes;
mod script;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bashkit::ExecResult;
use creel_sdk::{Output, Result, json};

creel_sdk::plugin! { tools: [exec], needs: [read, write, net("*")] }

const MAX_SHOWN_BYTES: usize = 50 << 10;
const COMMON: &str =
    "awk base64 cat cp curl cut date diff find grep head jq ls mkdir mv rg rm sed sort tail tar tee tr uniq wc xargs";

/// Run a bash script. The usual text and file commands, jq and curl are built in; no other program can be started.
#[creel_sdk::tool]
fn exec(
    command: String,
    workdir: Option<String>,
    env: Option<BTreeMap<String, String>>,
    /// Seconds.
    #[schemars(range(min = 1))]
    timeout: Option<u32>,
) -> Result<Output> {
    let folder = std::path::absolute(workdir.unwrap_or(".".into()))?;
    if !folder.is_dir() {
        return Err(format!("the workdir {} is not a folder", folder.display()).into());
    }
    let disk = Arc::new(disk::Disk::default());
    let result = run(&disk, &command, folder, env.unwrap_or_default(), timeout)?;

    // Each stream is in the text and in the data, and JSON can make a byte six.
    let room = creel_sdk::context().output_bytes.saturating_sub(700) / 4;
    let [stdout, stderr] = [&result.stdout, &result.stderr].map(|stream| cut(&stream.text_lossy(), room));
    let notes = [
        stderr
            .contains("command not found")
            .then(|| format!("[Only built-in commands exist, such as: {COMMON}. `compgen -c` lists all.]")),
        disk.changed_modes()
            .then(|| "[chmod holds for this command only: the sandbox cannot change a file's mode.]".into()),
        (result.exit_code != 0).then(|| format!("[exit code {}]", result.exit_code)),
    ];
    let text =
        [stdout.clone(), stderr.clone()].into_iter().chain(notes.into_iter().flatten()).filter(|part| !part.is_empty());
    let text =
        text.reduce(|all, part| if all.ends_with('\n') { all + &part } else { all + "\n" + &part }).unwrap_or_default();
    let output =
        Output::new().text(text).data(json!({ "stdout": stdout, "stderr": stderr, "exitCode": result.exit_code }));
    Ok(if result.exit_code == 0 { output } else { output.failed() })
}

/// Runs the script to its end. Any other outcome is an error, whatever its last command did.
fn run(
    disk: &Arc<disk::Disk>,
    script: &str,
    folder: PathBuf,
    env: BTreeMap<String, String>,
    timeout: Option<u32>,
) -> Result<ExecResult> {
    foresee::check_script(script).map_err(|limit| format!("the script was not run: {limit}"))?;
    let mut builder = interpreter::builder(disk, timeout, None).fs(disk.clone()).cwd(folder);
    builder = builder.env("HOME", "/workspace").env("TMPDIR", "/tmp");
    for (name, value) in env {
        builder = builder.env(name, value);
    }
    if capped::Grep::is_needed_by(script) {
        builder = builder.command("grep", capped::Grep(interpreter::runner(disk)));
    }
    let mut bash = builder.concurrent_jobs(!pipes::must_run_in_turn(script)).build();
    disk.script.halt.connect(bash.cancellation_token());
    let outcome = tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(bash.exec(script));
    let outcome = outcome.and_then(|result| {
        disk.script.endless.check(&disk.script.halt)?;
        disk.save_redirects()?;
        Ok(result)
    });
    let failure = match (disk.script.halt.reason(), outcome) {
        (Some(reason), _) => format!("the script was stopped, and no later command ran: {reason}"),
        (None, Err(error)) => error.to_string(),
        (None, Ok(result)) => return Ok(result),
    };
    let unsaved = disk.unsaved_redirects();
    if unsaved.is_empty() {
        return Err(failure.into());
    }
    Err(format!("{failure}\nThe output for these files was not saved: {}", unsaved.join(", ")).into())
}

/// As much of `text` as takes `room` bytes in JSON.
fn cut(text: &str, room: usize) -> String {
    let mut used = 0;
    let over = text.char_indices().find(|(at, c)| {
        used += if matches!(c, '\n' | '\t' | '"' | '\\') {
            2
        } else if *c < ' ' {
            6
        } else {
            c.len_utf8()
        };
        used > room || *at >= MAX_SHOWN_BYTES
    });
    match over {
        Some((end, _)) => format!(
            "{}\n[{} more bytes. Redirect the output to a file in /tmp, and read that.]\n",
            &text[..end],
            text.len() - end
        ),
        None => text.into(),
    }
}
