//! Lists, pipelines and compound commands.

use std::rc::Rc;
use std::time::Instant;

use super::shell::Shell;
use super::{assign, conditions, expand, redirect, simple, subshell};
use crate::syntax::tree::{Arm, Chain, Command, Kind, List, Part, Pipeline, Word};
use crate::system::error::{Error, Result};
use crate::system::stream::{Stream, pipe};
use crate::system::tasks::{self, Task};

pub fn run_list<'a>(shell: &'a mut Shell, list: &'a List) -> Task<'a, Result<i32>> {
    Box::pin(async move {
        let mut status = 0;
        for chain in list {
            status = if chain.in_background { start_job(shell, chain) } else { run_chain(shell, chain).await? };
            shell.status = status;
        }
        Ok(status)
    })
}

fn start_job(shell: &mut Shell, chain: &Rc<Chain>) -> i32 {
    let (mut child, chain) = (subshell::fork(shell), chain.clone());
    child.close_input();
    let job = subshell::spawn(child, |child| Box::pin(async move { run_chain(child, &chain).await }));
    shell.at.last_job = Some(job.id);
    shell.jobs.push(job);
    0
}

async fn run_chain(shell: &mut Shell, chain: &Chain) -> Result<i32> {
    let rest = chain.rest.iter().map(|(after_success, pipeline)| (Some(*after_success), pipeline));
    for (at, (after_success, pipeline)) in [(None, &chain.first)].into_iter().chain(rest).enumerate() {
        if after_success.is_some_and(|wanted| wanted != (shell.status == 0)) {
            continue;
        }
        let is_tested = u32::from(at < chain.rest.len() || pipeline.is_negated);
        shell.at.conditions += is_tested;
        let outcome = run_pipeline(shell, pipeline).await;
        shell.at.conditions -= is_tested;
        shell.status = if pipeline.is_negated { (outcome? == 0).into() } else { outcome? };
    }
    Ok(shell.status)
}

/// Applies the `ERR` trap and `set -e`.
async fn judge(shell: &mut Shell, status: i32) -> Result<i32> {
    if status == 0 || shell.at.conditions > 0 {
        return Ok(status);
    }
    if let Some((name, trap)) = shell.traps.remove_entry("ERR") {
        shell.status = status;
        subshell::run_text(shell, &trap).await?;
        shell.traps.entry(name).or_insert(trap);
    }
    if shell.is_on("errexit") { Err(Error::Exit(status)) } else { Ok(status) }
}

async fn run_pipeline(shell: &mut Shell, pipeline: &Pipeline) -> Result<i32> {
    let began = pipeline.is_timed.then(Instant::now);
    let status = match &pipeline.stages[..] {
        [only] => run_command(shell, only).await?,
        stages => {
            let statuses = run_stages(shell, stages).await?;
            let counts = |status: &&i32| **status != 0 || !shell.is_on("pipefail");
            let status = statuses.iter().rfind(counts).copied().unwrap_or(0);
            shell.at.pipe_statuses = statuses;
            judge(shell, status).await?
        }
    };
    if let Some(seconds) = began.map(|began| began.elapsed().as_secs_f64()) {
        shell.warn(format_args!("\nreal\t{}m{:.3}s", (seconds / 60.0).floor(), seconds % 60.0));
    }
    Ok(status)
}

async fn run_stages(shell: &mut Shell, stages: &[Command]) -> Result<Vec<i32>> {
    let (mut running, mut input) = (Vec::<Task<'_, Result<i32>>>::new(), None);
    for (at, stage) in stages.iter().enumerate() {
        let mut child = subshell::fork(shell);
        child.traps.clear();
        child.streams.extend(input.take().map(|source| (0, Stream::In(source))));
        if at + 1 < stages.len() {
            let (source, sink) = pipe();
            child.streams.insert(1, Stream::Out(sink));
            input = Some(source);
        }
        running.push(Box::pin(async move {
            let outcome = run_command(&mut child, stage).await;
            subshell::finish(&mut child, outcome).await
        }));
    }
    tasks::all(running).await?.into_iter().collect()
}

fn run_command<'a>(shell: &'a mut Shell, command: &'a Command) -> Task<'a, Result<i32>> {
    Box::pin(async move {
        tasks::step().await?;
        shell.descend()?;
        shell.at.line = command.line;
        let (mut saved, earlier_processes) = (Vec::new(), shell.current.processes.len());
        let mut outcome = match &command.kind {
            Kind::Simple { assignments, words } => {
                simple::run(shell, assignments, words, &command.redirects, &mut saved).await
            }
            kind => match redirect::apply(shell, &command.redirects, &mut saved).await {
                Ok(()) => Box::pin(run_compound(shell, kind)).await,
                Err(error) => Err(error),
            },
        };
        // The other compound commands give the status of one that has been judged already.
        let mut is_judged =
            matches!(command.kind, Kind::Simple { .. } | Kind::Subshell(_) | Kind::Arithmetic(_) | Kind::Test(_));
        if let Err(Error::Failed(message)) = &outcome {
            shell.warn(format_args!("bash: line {}: {message}", command.line));
            (outcome, is_judged) = (Ok(1), true);
        }
        // `exec` keeps its redirects, so its `>(…)` goes on.
        let keeps_redirects = saved.is_empty() && !command.redirects.is_empty();
        redirect::restore(shell, saved);
        let processes = shell.current.processes.split_off(earlier_processes);
        shell.streams.retain(|descriptor, _| processes.iter().all(|(own, _)| own != descriptor));
        for reader in processes.into_iter().filter_map(|(_, job)| job).filter(|_| !keeps_redirects) {
            subshell::wait(&reader).await;
        }
        shell.at.depth -= 1;
        let status = outcome?;
        if !is_judged {
            return Ok(status);
        }
        shell.at.pipe_statuses = vec![status];
        judge(shell, status).await
    })
}

async fn run_compound(shell: &mut Shell, kind: &Kind) -> Result<i32> {
    match kind {
        Kind::Group(list) => run_list(shell, list).await,
        Kind::Subshell(list) => subshell::run(subshell::fork(shell), list).await,
        Kind::If { branches, otherwise } => {
            for (condition, body) in branches {
                if succeeds(shell, condition).await? {
                    return run_list(shell, body).await;
                }
            }
            run_list(shell, otherwise).await
        }
        Kind::Case { subject, arms } => run_case(shell, subject, arms).await,
        Kind::Arithmetic(expression) => Ok((expand::number(shell, expression).await? == 0).into()),
        Kind::Test(condition) => Ok((!conditions::holds(shell, condition).await?).into()),
        Kind::Function(name, body) => {
            shell.functions.insert(name.clone(), body.clone());
            Ok(0)
        }
        _ => {
            shell.at.loops += 1;
            let outcome = run_loop(shell, kind).await;
            shell.at.loops -= 1;
            match outcome {
                Err(Error::Break(1)) => Ok(0),
                Err(Error::Break(levels)) => Err(Error::Break(levels - 1)),
                Err(Error::Continue(levels)) if levels > 1 => Err(Error::Continue(levels - 1)),
                other => other,
            }
        }
    }
}

async fn succeeds(shell: &mut Shell, condition: &List) -> Result<bool> {
    shell.at.conditions += 1;
    let outcome = run_list(shell, condition).await;
    shell.at.conditions -= 1;
    Ok(outcome? == 0)
}

async fn run_body(shell: &mut Shell, body: &List) -> Result<i32> {
    match run_list(shell, body).await {
        Err(Error::Continue(1)) => Ok(0),
        other => other,
    }
}

async fn run_loop(shell: &mut Shell, kind: &Kind) -> Result<i32> {
    let mut status = 0;
    match kind {
        Kind::While { is_until, condition, body } => {
            while succeeds(shell, condition).await? != *is_until {
                status = run_body(shell, body).await?;
            }
        }
        Kind::For { name, words, body } => {
            let mut values = if words.is_none() { shell.arguments.clone() } else { Vec::new() };
            for word in words.iter().flatten() {
                expand::argument(shell, word, &mut values).await?;
            }
            for value in values {
                assign::scalar(shell, name, None, false, value)?;
                status = run_body(shell, body).await?;
            }
        }
        Kind::Counting { start, condition, step, body } => {
            let is_endless =
                condition.iter().all(|part| matches!(part, Part::Bare(text) if text.trim_ascii().is_empty()));
            expand::number(shell, start).await?;
            while is_endless || expand::number(shell, condition).await? != 0 {
                status = run_body(shell, body).await?;
                expand::number(shell, step).await?;
            }
        }
        _ => {}
    }
    Ok(status)
}

async fn run_case(shell: &mut Shell, subject: &Word, arms: &[Arm]) -> Result<i32> {
    let (subject, mut status, mut is_taken) = (expand::operand(shell, subject).await?, 0, false);
    for arm in arms {
        for pattern in &arm.patterns {
            is_taken = is_taken || conditions::matches(shell, &subject, pattern).await?;
        }
        if is_taken {
            status = run_list(shell, &arm.body).await?;
            if arm.end == ";;" {
                break;
            }
            is_taken = arm.end == ";&";
        }
    }
    Ok(status)
}
