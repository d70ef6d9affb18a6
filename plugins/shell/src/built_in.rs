//! Runs a script in the built-in shell.

use std::cell::RefCell;
use std::rc::Rc;

use creel_sdk::{Context, Output, Result};

use crate::background;
use crate::commands::{self, dispatch};
use crate::interpreter::shell::{Script, Shell};
use crate::interpreter::variables::Variables;
use crate::interpreter::{execute, subshell};
use crate::programs::Programs;
use crate::report::{Ending, Printed, Report};
use crate::request::Request;
use crate::system::error::take_halt_reason;
use crate::system::stream::{Origin, Sink, Source, Stream, take_unsaved};
use crate::system::{files, tasks};

pub fn run(request: &Request, context: &Context) -> Result<Output> {
    if !request.folder.is_dir() {
        return Err(format!("the workdir {} is not a folder", request.folder.display()).into());
    }
    let outputs = [(); 2].map(|()| Rc::new(Sink::Result(RefCell::default())));
    let mut shell = new_shell(request, context, &outputs);
    let script = shell.script.clone();
    if request.in_background {
        check_background(&shell, &request.script)?;
    }
    let whole = async move {
        let outcome = subshell::run_text(&mut shell, request.script.as_bytes()).await;
        subshell::finish(&mut shell, outcome).await
    };
    let ending = match tasks::run(whole, request.timeout()).flatten() {
        Ok(status) => Ending::Exited(status),
        Err(_) => Ending::Stopped(take_halt_reason().unwrap_or_default()),
    };
    if let Some(child) = script.programs.started_in_background.get() {
        return background::first_look(child, context);
    }
    let [stdout, stderr] =
        outputs.map(|sink| if let Sink::Result(printed) = &*sink { printed.take() } else { Printed::default() });
    let mut report = Report::new(stdout, stderr, ending);
    report.notes.extend(script.notes.take());
    let unsaved = take_unsaved();
    if !unsaved.is_empty() {
        report.notes.push(format!("[The output for these files was not saved: {}]", unsaved.join(", ")));
    }
    report.into_output(context)
}

fn new_shell(request: &Request, context: &Context, [stdout, stderr]: &[Rc<Sink>; 2]) -> Shell {
    let script = Script {
        run_list: execute::run_list,
        run_words: dispatch::run,
        commands: || commands::all().map(|command| command.name).collect(),
        programs: Programs::new(request, context),
        job_count: Default::default(),
        modes: RefCell::default(),
        notes: RefCell::default(),
    };
    let mut variables = Variables::exporting([]);
    // No variable is read-only yet, so setting one cannot fail.
    for (name, value) in [("HOME", "/workspace"), ("TMPDIR", "/tmp"), ("PATH", &context.program_path)] {
        let _ = variables.export(name, value);
        variables.entry(name).is_made_up = true;
    }
    for (name, value) in &request.env {
        let _ = variables.export(name, &**value);
    }
    let streams = [Stream::In(Source::new(Origin::Nothing)), Stream::Out(stdout.clone()), Stream::Out(stderr.clone())];
    Shell::new(Rc::new(script), variables, files::normalize(&request.folder), (0..).zip(streams).collect())
}

fn check_background(shell: &Shell, script: &str) -> Result<()> {
    let listed = &shell.script.programs.listed;
    if listed.is_empty() {
        let advice = shell.script.programs.how_to_allow("NAME");
        return Err(format!("nothing was started: only a program can run in the background. {advice}").into());
    }
    if background::only_command(script).is_some_and(|name| dispatch::built_in(shell, &name).is_none()) {
        return Ok(());
    }
    Err(format!(
        "nothing was started: in the background, the command must be one granted program ({}), which may follow \
         `cd DIR &&` and variable assignments. It can have no pipe, redirect, `&` or `$(…)`; its output is kept.",
        listed.join(", ")
    )
    .into())
}
