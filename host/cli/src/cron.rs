//! `creel cron`.

use clap::{ArgGroup, Args, Subcommand};
use creel_admin::{Admin, NewJob};
use creel_core::Channel;
use creel_core::schedule::{Destination, When};
use creel_core::text::clock;

use crate::outcome::{Result, exit};
use crate::output::{self, note};
use crate::run;

#[derive(Subcommand)]
pub enum Cron {
    /// List cron jobs and heartbeats.
    List {
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Add a job. `creel serve` runs it.
    Add(Add),
    /// Remove a job.
    Remove(Named),
    /// Run a job now, and print its reply.
    Run(Named),
}

#[derive(Args)]
pub struct Named {
    /// The agent; the default one unless given.
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// The job's name.
    name: String,
}

#[derive(Args)]
#[command(group(ArgGroup::new("when").required(true).args(["at", "every", "cron"])))]
pub struct Add {
    #[command(flatten)]
    job: Named,
    /// Once: a time such as "2030-01-31 09:00", or a delay such as 20m.
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// At an interval, such as 2h.
    #[arg(long, value_name = "SPAN")]
    every: Option<String>,
    /// By an expression, such as "0 9 * * 1-5".
    #[arg(long, value_name = "EXPR")]
    cron: Option<String>,
    /// The time zone, such as Europe/Paris.
    #[arg(long)]
    tz: Option<String>,
    /// provider/model, in place of the agent's.
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// Send the reply to this channel's owner, or to --to.
    #[arg(long)]
    channel: Option<Channel>,
    /// The id of a person or group that the config names.
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    to: Option<String>,
    /// What to ask.
    message: String,
}

pub async fn cron(admin: &Admin, command: Cron) -> Result {
    let jobs = admin.jobs();
    match command {
        Cron::List { json } => {
            output::listing(
                &jobs.list().await?,
                json,
                ["AGENT", "NAME", "SCHEDULE", "NEXT (UTC)", "LAST", "MADE BY"],
                |job| {
                    let last =
                        job.error.clone().or(job.last_status.map(|status| status.to_string())).unwrap_or_default();
                    let next =
                        if job.enabled { clock(job.next_run.as_deref().unwrap_or_default()) } else { "off".into() };
                    [job.agent_id.clone(), job.name.clone(), job.schedule.clone(), next, last, job.made_by.into()]
                },
            );
        }
        Cron::Add(Add { job: Named { agent, name }, at, every, cron, tz, model, channel, to, message }) => {
            let delivery = (channel.is_some() || to.is_some()).then_some(Destination { channel, to, account_id: None });
            let when = When { at, every, expr: cron, tz, ..When::default() };
            let job = jobs.add(agent.as_deref(), NewJob { name, when, message, model, delivery }).await?;
            note(format_args!(
                "Added. While `creel serve` runs, its first run is at {} UTC",
                clock(&job.next_run.unwrap_or_default())
            ));
        }
        Cron::Remove(Named { agent, name }) => {
            jobs.remove(agent.as_deref(), &name).await?;
            note("Removed");
        }
        Cron::Run(Named { agent, name }) => {
            return run::follow(admin, jobs.run(agent.as_deref(), &name), false).await;
        }
    }
    Ok(exit(true))
}
