//! `creel explain`.

use clap::Args;
use creel_admin::{Admin, Gate, Question, Reach};
use creel_core::text::listed;

use crate::call::Who;
use crate::outcome::{Result, exit};
use crate::output::{self, say};

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    who: Who,
    /// Ask about a session, with all that its parents have narrowed, in place of an agent.
    #[arg(long, value_name = "KEY", conflicts_with_all = ["agent", "as_subagent"])]
    session: Option<String>,
    /// Ask about this tool, or about what it may do.
    #[arg(long, value_name = "T")]
    tool: Option<String>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    /// read, write, program, or an HTTP method.
    #[arg(requires = "subject")]
    verb: Option<String>,
    /// A path as a tool would spell it, a program's name or path, or a URL.
    subject: Option<String>,
}

pub async fn explain(admin: &Admin, asked: Explain) -> Result {
    match &asked.session {
        Some(key) => answer(&admin.browser().gate(key).await?, asked).await,
        None => answer(asked.who.caller(admin).await?.gate(), asked).await,
    }
}

async fn answer(gate: &Gate, Explain { tool, json, verb, subject, .. }: Explain) -> Result {
    let question = verb.zip(subject).map(|(verb, subject)| Question::parse(&verb, subject)).transpose()?;
    if tool.is_none() && question.is_none() {
        if json {
            output::json(&Reach::of(gate))
        } else {
            describe(&Reach::of(gate))
        }
        return Ok(exit(true));
    }
    let verdict = creel_admin::explain(gate, tool.as_deref(), question.as_ref()).await?;
    match &verdict.refusal {
        _ if json => output::json(&verdict),
        Some(refusal) => say(refusal),
        None => say(format_args!(
            "allowed for {} by every layer: {}",
            verdict.tool,
            listed(Reach::of(gate).layers.iter().map(|layer| &layer.layer))
        )),
    }
    if let Some(condition) = verdict.condition.as_ref().filter(|_| !json) {
        say(condition);
    }
    Ok(exit(verdict.allowed))
}

fn describe(reach: &Reach) {
    let Reach {
        agent_id,
        tools,
        mounts,
        layers,
        limits,
        programs,
        program_limits,
        outside_agents,
        confined_agents,
        ..
    } = reach;
    say(format_args!("Agent {agent_id}\nTools: {}", listed(tools)));
    let Reach { reads, writes, network, secrets, .. } = reach;
    for (title, list) in [("Reads", reads), ("Writes", writes), ("Network", network), ("Secrets", secrets)] {
        say(format_args!("{title}: {}", listed(list)));
    }
    say(format_args!("Programs: {}\nEach call: {limits}", listed(programs)));
    if let Some(limits) = program_limits {
        say(format_args!("Each call that starts a program: {limits}"));
    }
    say("");
    output::listing(mounts, false, ["MOUNT", "ACCESS", "HOST PATH"], |mount| {
        [mount.guest.clone(), <&str>::from(mount.access).into(), mount.host.clone()]
    });
    for layer in layers {
        let some = |list: &'_ Vec<String>| Some(list.clone()).filter(|list| !list.is_empty());
        let lists = [
            ("hidden", some(&layer.hidden)),
            ("read-only", some(&layer.read_only)),
            ("network", layer.net.clone()),
            ("secrets", layer.secrets.clone()),
            ("programs", layer.programs.clone()),
            ("asks an owner before", some(&layer.ask)),
        ];
        let lines: String =
            lists.into_iter().filter_map(|(title, list)| Some(format!("\n  {title}: {}", listed(list?)))).collect();
        if !lines.is_empty() {
            say(format_args!("\nLayer: {}{lines}", layer.layer));
        }
    }
    say("\ncreel's config and home are hidden from every tool.");
    if !confined_agents.is_empty() {
        say(format_args!("It may start these ACP agents, which are held to its grants: {}", listed(confined_agents)));
    }
    if !outside_agents.is_empty() {
        say(format_args!(
            "It may start these ACP agents, whose processes run OUTSIDE the sandbox with all your rights: {}",
            listed(outside_agents)
        ));
    }
}
