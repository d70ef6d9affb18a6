//! The `creel` binary. It holds no rules: each command translates to `creel-admin`.

mod activity;
mod approvals;
mod audit;
mod backup;
mod call;
mod changes;
mod chat;
mod chats;
mod closing;
mod cluster;
mod config;
mod cron;
mod ending;
mod explain;
mod import;
mod init;
mod json_log;
mod live;
mod log;
mod markdown;
mod mcp;
mod message;
mod models;
mod outcome;
mod output;
mod plugin;
mod progress;
mod run;
mod serve;
mod service;
mod sessions;
mod signals;
mod terminal;
mod usage;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};
use creel_admin::{Admin, Tracer};
use creel_runtime::{Error, Options, Runtime};
use futures::FutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::SignalKind;

use crate::closing::Closing;
use crate::ending::{Ending, shut_down};
use crate::json_log::JsonLog;
use crate::outcome::{Result, exit, exit_for};
use crate::output::note;

/// glibc's allocator leaves more memory resident when thousands of subagents wait.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A host for AI agents that runs every tool in a WASI sandbox.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 success; 1 the work failed, timed out or was refused; 2 bad usage or config."
)]
struct Cli {
    /// The config, in place of $CREEL_HOME/creel.json5.
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Log compilation, reloads, ignored chat messages and plugins' own messages.
    #[arg(long, short, global = true)]
    verbose: bool,
    /// With json, each message on stderr is one line of JSON.
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: log::Format,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Send one message, wait until the whole tree has settled, and print the last reply.
    Run(run::Run),
    /// Talk to an agent, while its subagents work.
    Chat(run::Target),
    /// Run one tool under an agent's grants, with no model.
    Call(call::Call),
    /// Show a session's draft, or what its last request changed, as a diff.
    Changes(changes::Changes),
    /// Apply a session's draft, wholly or not at all.
    Merge(changes::Merge),
    /// Drop a session's draft.
    Discard(changes::Whose),
    /// Take back what a session's last request did to files.
    Undo(changes::Undo),
    /// Settle what a crash left open.
    Resume,
    /// Say whether something is allowed and which layer decides, or list all that an agent can reach.
    Explain(explain::Explain),
    /// Give an agent a path, a network rule, a secret, a program, a plugin or a tool.
    Grant(config::Change),
    /// Take a grant away.
    Revoke(config::Change),
    /// List and answer the questions that wait for an owner.
    #[command(subcommand)]
    Approvals(approvals::Approvals),
    /// List tool calls, with the files and hosts that they touched and what was refused.
    Audit(audit::Audit),
    /// Write a first config, with a model that works.
    Init(init::Init),
    /// List the models that can be used here, and test one.
    #[command(subcommand)]
    Models(models::Models),
    /// Validate the config, and warn of what this machine lacks.
    Check,
    /// List, add and remove agents.
    #[command(subcommand)]
    Agents(config::Agents),
    /// Look at and manage stored sessions.
    #[command(subcommand)]
    Sessions(sessions::Sessions),
    /// Write, install and manage plugins.
    #[command(subcommand)]
    Plugin(plugin::Plugin),
    /// Add and remove the packages of the sandbox's Python.
    #[command(subcommand)]
    Python(plugin::python::Packages),
    /// Serve an agent's sandboxed tools to an MCP client, on stdio.
    Mcp(mcp::Mcp),
    /// Run the gateway: the HTTP API, the web console, schedules and chat channels.
    Serve(serve::Serve),
    /// List the nodes of a cluster.
    Nodes {
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Move the store between SQLite and PostgreSQL.
    #[command(subcommand)]
    Store(cluster::Store),
    /// List, add, remove and run scheduled jobs.
    #[command(subcommand)]
    Cron(cron::Cron),
    /// Decide who may write to an agent from a chat app.
    #[command(subcommand)]
    Pairing(chats::Pairing),
    /// Look at chat messages that have not been sent.
    #[command(subcommand)]
    Outbox(chats::Outbox),
    /// Move over from another host.
    #[command(subcommand)]
    Import(import::Import),
    /// Show the tokens and dollars that were spent, by day, agent and model.
    Usage(usage::Usage),
    /// Save the home in one archive, also while creel runs.
    Backup { file: PathBuf },
    /// Fill an empty home from a backup.
    Restore { file: PathBuf },
    /// Run the gateway under systemd.
    #[command(subcommand)]
    Service(service::Service),
    /// Print a shell's completions.
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let Cli { config, verbose, log_format, command } = Cli::parse();
    log::start(verbose, log_format);
    // Each running call may hold files open, and each running subagent a connection.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum.map(|most| most.min(1 << 20)), ..files });

    let options = match config {
        Some(file) => Options::default().config(file),
        None => Options::default(),
    };
    let result = match tokio::runtime::Runtime::new() {
        Ok(threads) => {
            let ending = threads.block_on(run_and_close(command, options));
            shut_down(threads, ending)
        }
        Err(error) => Err(Error::Failed(format!("cannot start threads: {error}"))),
    };
    result.unwrap_or_else(|error| {
        note(format_args!("error: {error}"));
        exit_for(&error)
    })
}

async fn run_and_close(command: Command, options: Options) -> Result<Ending> {
    // A command that needs the home says so itself, if there is none.
    if let Ok((home, _)) = options.places() {
        creel_core::config::read_env_file(&home)?;
    }
    let variable = creel_core::config::variable;
    let tracer = match command {
        // A gateway's requests do not come from whoever started it. `check` only tells whether the variables are right.
        Command::Serve(_) | Command::Check => Tracer::start(&variable, None)?,
        Command::Run(_) | Command::Chat(_) | Command::Call(_) | Command::Resume | Command::Cron(cron::Cron::Run(_)) => {
            Tracer::start(&variable, variable("TRACEPARENT"))?
        }
        _ => None,
    };
    let closing = Closing::prepare(options.places().ok().map(|(home, _)| home), tracer.clone());
    let (signals, time_to_notice) = ending_signals(&command);
    let signalled = signals::exit_at(&signals, time_to_notice, closing.clone())?;
    let runs_its_call_itself = matches!(command, Command::Call(_));
    let mut work = dispatch(command, options.tracing(tracer)).boxed_local();
    let ending = tokio::select! {
        biased;
        result = &mut work => result.map(Ending::Finished),
        Ok(code) = signalled => {
            // A call must end while its timers are still served.
            Ok(Ending::Signalled(code.into(), Some(work).filter(|_| !runs_its_call_itself)))
        }
    };
    closing.close().await;
    ending
}

/// The signals that end `command`, and its time to notice one. Only a command that runs calls needs that time.
fn ending_signals(command: &Command) -> (Vec<SignalKind>, Duration) {
    let [terminate, hangup] = [SignalKind::terminate(), SignalKind::hangup()];
    match command {
        Command::Serve(_) => (Vec::new(), Duration::ZERO),
        Command::Mcp(_) => (vec![terminate, hangup, SignalKind::interrupt()], signals::TIME_TO_NOTICE),
        Command::Run(_) | Command::Chat(_) | Command::Call(_) | Command::Resume | Command::Cron(cron::Cron::Run(_)) => {
            (vec![terminate, hangup], signals::TIME_TO_NOTICE)
        }
        _ => (vec![terminate], Duration::ZERO),
    }
}

async fn dispatch(command: Command, options: Options) -> Result {
    let editing = || open(options.clone().editing());
    // For every command that checks, lists, shows or explains.
    let looking = || open(options.clone().looking());
    match command {
        Command::Run(arguments) => drive(options.clone(), async |admin| run::run(admin, arguments).await).await,
        Command::Chat(target) => drive(options.clone(), async |admin| chat::chat(admin, target).await).await,
        Command::Call(arguments) => drive(options.clone(), async |admin| call::call(admin, arguments).await).await,
        Command::Changes(arguments) => changes::changes(&looking()?, arguments).await,
        Command::Merge(arguments) => changes::merge(&editing()?, arguments).await,
        Command::Discard(whose) => changes::discard(&editing()?, whose).await,
        Command::Undo(arguments) => changes::undo(&editing()?, arguments).await,
        Command::Resume => drive(options.clone(), async |admin| run::resume(admin).await).await,
        Command::Explain(arguments) => explain::explain(&looking()?, arguments).await,
        Command::Grant(change) => config::grant(&editing()?, &options, change).await,
        Command::Revoke(change) => config::revoke(&editing()?, &options, change).await,
        Command::Approvals(command @ approvals::Approvals::List { .. }) => {
            approvals::approvals(&looking()?, command).await
        }
        Command::Approvals(command) => approvals::approvals(&editing()?, command).await,
        Command::Audit(arguments) => audit::audit(&looking()?, arguments).await,
        Command::Init(arguments) => init::init(&options, arguments).await,
        Command::Models(command) => models::models(&looking()?.config(), command).await,
        Command::Check => config::check(&looking()?),
        Command::Agents(command @ config::Agents::List { .. }) => config::agents(&looking()?, &options, command),
        Command::Agents(command) => config::agents(&editing()?, &options, command),
        Command::Sessions(command) if command.only_looks() => sessions::sessions(&looking()?, command).await,
        Command::Sessions(command) => sessions::sessions(&editing()?, command).await,
        Command::Plugin(command @ (plugin::Plugin::List { .. } | plugin::Plugin::Inspect { .. })) => {
            plugin::plugin(&looking()?, &options, command).await
        }
        Command::Plugin(command) => plugin::plugin(&editing()?, &options, command).await,
        Command::Mcp(arguments) => mcp::serve(&editing()?, arguments).await,
        Command::Python(command) => plugin::python::packages(&looking()?, command),
        Command::Serve(arguments) => serve::serve(&open(options.clone().serving())?, arguments).await,
        Command::Nodes { json } => cluster::nodes(&looking()?, json).await,
        Command::Store(command) => cluster::store(&looking()?, command).await,
        Command::Cron(command @ cron::Cron::List { .. }) => cron::cron(&looking()?, command).await,
        Command::Cron(command @ cron::Cron::Run(_)) => {
            drive(options.clone(), async |admin| cron::cron(admin, command).await).await
        }
        Command::Cron(command) => cron::cron(&editing()?, command).await,
        Command::Pairing(command @ chats::Pairing::List { .. }) => chats::pairing(&looking()?, command).await,
        Command::Pairing(command) => chats::pairing(&editing()?, command).await,
        Command::Outbox(command @ chats::Outbox::List { .. }) => chats::outbox(&looking()?, command).await,
        Command::Outbox(command) => chats::outbox(&editing()?, command).await,
        Command::Import(command) => import::import(&options, command).await,
        Command::Usage(arguments) => usage::usage(&looking()?, arguments).await,
        Command::Backup { file } => backup::backup(&looking()?, &file).await,
        Command::Restore { file } => backup::restore(&options, &file),
        Command::Service(command) => service::service(&options, JsonLog::is_on(), command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "creel", &mut script);
            output::say(String::from_utf8_lossy(&script));
            Ok(exit(true))
        }
    }
}

/// Runs a command that drives sessions. In a cluster, what it leaves unfinished is then free for other nodes at once.
async fn drive(options: Options, command: impl AsyncFnOnce(&Admin) -> Result) -> Result {
    let admin = open(options)?;
    let result = command(&admin).await;
    admin.process().leave();
    result
}

fn open(options: Options) -> Result<Admin> {
    Ok(Admin::new(&Runtime::open(options)?))
}
