//! Subshells and background jobs.

use std::cell::RefCell;
use std::rc::Rc;

use super::shell::{CurrentCommand, Job, PROCESS_ID, Shell};
use crate::syntax::parse;
use crate::syntax::tree::List;
use crate::system::error::{Bytes, Error, Result};
use crate::system::stream::{Sink, Stream};
use crate::system::tasks::{self, Task};

/// As if SIGPIPE had ended the command.
pub const BROKEN_PIPE_STATUS: i32 = 141;
/// A subshell takes about as much of the stack as so many commands inside each other.
const LEVELS_OF_A_SUBSHELL: usize = 3;

pub fn fork(shell: &Shell) -> Shell {
    let mut child = shell.clone();
    child.at.depth += LEVELS_OF_A_SUBSHELL;
    child.traps.retain(|name, _| name == "ERR" && shell.is_on("errtrace"));
    child.outer_jobs.append(&mut child.jobs);
    child.is_given_by_flag = false;
    child.current = CurrentCommand::default();
    child
}

/// Parses and runs `text` in this shell, as `eval` does.
pub async fn run_text(shell: &mut Shell, text: &[u8]) -> Result<i32> {
    match parse(text) {
        Ok(list) => {
            shell.descend()?;
            let outcome = (shell.script.run_list)(shell, &list).await;
            shell.at.depth -= 1;
            outcome
        }
        Err(Error::Failed(message)) => {
            shell.warn(format_args!("bash: {message}"));
            Ok(2)
        }
        Err(other) => Err(other),
    }
}

fn exit_status(shell: &Shell, outcome: Result<i32>) -> Result<i32> {
    match outcome {
        Ok(status) | Err(Error::Exit(status) | Error::Return(status)) => Ok(status),
        Err(Error::Failed(message) | Error::Fatal(message)) => {
            shell.warn(format_args!("bash: {message}"));
            Ok(1)
        }
        Err(Error::Unset(message)) => {
            shell.warn(format_args!("bash: {message}"));
            Ok(if shell.is_given_by_flag && !shell.is_on("errexit") { 127 } else { 1 })
        }
        Err(Error::Break(_) | Error::Continue(_)) => Ok(0),
        Err(Error::BrokenPipe) => Ok(BROKEN_PIPE_STATUS),
        Err(Error::Halted) => Err(Error::Halted),
    }
}

/// Ends a shell whose commands have come to `outcome`, and gives its exit code. Only a halt is an error.
pub async fn finish(shell: &mut Shell, outcome: Result<i32>) -> Result<i32> {
    let status = exit_status(shell, outcome)?;
    let Some(trap) = shell.traps.remove("EXIT") else { return Ok(status) };
    shell.status = status;
    let outcome = run_text(shell, &trap).await.map(|_| status);
    exit_status(shell, outcome)
}

pub async fn run(mut child: Shell, list: &List) -> Result<i32> {
    let outcome = (child.script.run_list)(&mut child, list).await;
    finish(&mut child, outcome).await
}

/// Runs a command for another, such as `xargs`. It cannot be a function, and changes nothing in the caller's shell.
pub async fn run_words(mut child: Shell, words: Vec<Bytes>) -> Result<i32> {
    // A command such as `xargs` can start itself, with no shell between them to check the depth.
    child.descend()?;
    let outcome = (child.script.run_words)(&mut child, words).await;
    finish(&mut child, outcome).await
}

/// What `list` prints, and its exit code.
pub async fn capture(mut child: Shell, list: &List) -> Result<(Bytes, i32)> {
    let sink = Rc::new(Sink::Memory(RefCell::default()));
    child.streams.insert(1, Stream::Out(sink.clone()));
    let status = run(child, list).await?;
    // Jobs that it started may still be printing.
    tasks::until(|| Rc::strong_count(&sink) == 1).await;
    let Sink::Memory(printed) = &*sink else { return Ok((Vec::new(), status)) };
    Ok((printed.take(), status))
}

/// Runs `work` beside the rest of the script. Giving the job a status ends it.
pub fn spawn(mut child: Shell, work: impl FnOnce(&mut Shell) -> Task<'_, Result<i32>> + 'static) -> Rc<Job> {
    child.script.job_count.update(|count| count + 1);
    let job = Rc::new(Job { id: PROCESS_ID + child.script.job_count.get(), ..Job::default() });
    let own = job.clone();
    tasks::spawn(async move {
        let killed = async {
            tasks::until(|| own.status.get().is_some()).await;
            Ok(own.status.get().unwrap_or(0))
        };
        let running = async {
            let outcome = work(&mut child).await;
            finish(&mut child, outcome).await
        };
        own.status.set(tasks::race(killed, running).await.ok());
        tasks::wake();
    });
    job
}

pub async fn wait(job: &Job) -> i32 {
    tasks::until(|| job.status.get().is_some()).await;
    job.status.get().unwrap_or(0)
}
