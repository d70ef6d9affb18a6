//! Runs a script in the built-in shell.

use std::sync::{Arc, Mutex};

use bashkit::{Bash, ExecResult};
use creel_sdk::program::Stream;
use creel_sdk::{Context, Output, Result};

use crate::disk::Disk;
use crate::lock::locked;
use crate::programs::{MADE_UP, Programs};
use crate::report::{Ending, Printed, Report};
use crate::request::Request;
use crate::script::ScriptState;
use crate::{background, capped, foresee, interpreter, pipes};

const COMMON: &str =
    "awk base64 cat cp curl cut date diff find grep head jq ls mkdir mv rg rm sed sort tail tar tee tr uniq wc xargs";
const HOW_TO_GRANT: &str = "The operator can allow a program with `creel grant program NAME`.";

/// What the script's finished commands have printed on stdout and stderr.
type SoFar = Arc<Mutex<(Vec<u8>, Vec<u8>)>>;

pub fn run(request: &Request, context: &Context) -> Result<Output> {
    if !request.folder.is_dir() {
        return Err(format!("the workdir {} is not a folder", request.folder.display()).into());
    }
    if request.in_background && context.programs.is_empty() {
        return Err(format!("nothing was started: only a program can run in the background. {HOW_TO_GRANT}").into());
    }
    foresee::check_script(&request.script).map_err(|limit| format!("the script was not run: {limit}"))?;
    let disk = Arc::new(Disk::new(ScriptState::new(request, context)));
    let mut bash = shell(&disk, request, context);
    let Some(programs) = &disk.script.programs else {
        return report(&disk, run_to_end(&mut bash, &disk, &request.script, None)?, context).into_output(context);
    };

    let _ = programs.list.built_in_names.set(bash.builtin_names());
    programs.prepare_for(&request.script);
    if request.in_background {
        prepare_background(programs, &request.script, context)?;
    }
    let so_far = SoFar::default();
    match (run_to_end(&mut bash, &disk, &request.script, Some(so_far.clone())), programs.started_in_background()) {
        (_, Some(child)) => background::first_look(child, context),
        (Ok(result), None) => report(&disk, result, context).into_output(context),
        (Err(cause), None) => stopped(programs, &so_far, cause.to_string())?.into_output(context),
    }
}

fn shell(disk: &Arc<Disk>, request: &Request, context: &Context) -> Bash {
    let mut builder = interpreter::builder(disk, request.timeout_seconds, None).fs(disk.clone()).cwd(&request.folder);
    for (name, value) in MADE_UP {
        builder = builder.env(name, value);
    }
    if disk.script.programs.is_some() {
        builder = builder.env("PATH", &context.program_path);
    }
    for (name, value) in &request.env {
        builder = builder.env(name, value);
    }
    if capped::Grep::is_needed_by(&request.script) {
        builder = builder.command("grep", capped::Grep(interpreter::runner(disk)));
    }
    let bash = builder.concurrent_jobs(!pipes::must_run_in_turn(&request.script)).build();
    disk.script.halt.connect(bash.cancellation_token());
    bash
}

fn prepare_background(programs: &Programs, script: &str, context: &Context) -> Result<()> {
    match background::only_command(script) {
        Some(name) if programs.list.is_native(&name) => {
            programs.register(&name);
            Ok(())
        }
        _ => Err(format!(
            "nothing was started: in the background, the command must be one granted program ({}), which may follow \
             `cd DIR &&` and variable assignments. It can have no pipe, redirect, `&` or `$(…)`; its output is kept.",
            context.programs.join(", ")
        )
        .into()),
    }
}

/// Runs the script to its end. Any other outcome is an error, whatever its last command did.
fn run_to_end(bash: &mut Bash, disk: &Disk, script: &str, so_far: Option<SoFar>) -> Result<ExecResult> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let outcome = match so_far {
        Some(so_far) => runtime.block_on(bash.exec_streaming(
            script,
            Box::new(move |stdout, stderr| {
                let mut so_far = locked(&so_far);
                so_far.0.extend(stdout.as_bytes());
                so_far.1.extend(stderr.as_bytes());
            }),
        )),
        None => runtime.block_on(bash.exec(script)),
    };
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

fn report(disk: &Disk, result: ExecResult, context: &Context) -> Report {
    let mut notes = Vec::new();
    let stderr = result.stderr.text_lossy();
    let granted = context.programs.join(", ");
    if stderr.contains("command not found") {
        notes.push(match granted.as_str() {
            "" => format!("[Only built-in commands exist, such as: {COMMON}. `compgen -c` lists all. {HOW_TO_GRANT}]"),
            _ => format!("[Beside the built-in commands, which `compgen -c` lists, you may start: {granted:.300}.]"),
        });
    }
    if !granted.is_empty() && result.exit_code == 126 && stderr.contains("Permission denied") {
        notes.push(format!(
            "[You may start: {granted:.300}. Run a shell script with `bash FILE`, and a path that a variable holds \
             with `command \"$FILE\"`. {HOW_TO_GRANT}]"
        ));
    }
    if disk.changed_modes() {
        notes.push("[chmod holds for this command only: the sandbox cannot change a file's mode.]".into());
    }
    let [stdout, stderr] = [result.stdout, result.stderr].map(|stream| Printed::from(stream.into_bytes()));
    let mut report = Report::new(stdout, stderr, Ending::Exited(result.exit_code));
    report.notes = notes;
    report
}

/// The output of the finished commands, and then that of the program which was cut off.
fn stopped(programs: &Programs, so_far: &SoFar, cause: String) -> Result<Report> {
    let (stdout, stderr) = std::mem::take(&mut *locked(so_far));
    let (mut stdout, mut stderr) = (Printed::from(stdout), Printed::from(stderr));
    if let Some(child) = programs.cut_off() {
        let status = child.status()?;
        stdout = stdout.followed_by(child, Stream::Stdout, 0..status.stdout_bytes);
        stderr = stderr.followed_by(child, Stream::Stderr, 0..status.stderr_bytes);
    }
    Ok(Report::new(stdout, stderr, Ending::Stopped(cause)))
}
