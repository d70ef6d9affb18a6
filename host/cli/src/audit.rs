//! `creel audit`.

use clap::Args;
use creel_admin::{Admin, AuditQuery, AuditRecord, GrantAdvice};
use creel_core::config::Span;
use creel_core::text::one_line;
use creel_core::{Millis, rfc3339};

use crate::outcome::{Result, exit};
use crate::output::{self, say};

/// How much of each command, path or URL is printed. `--json` has the rest.
const SHOWN_BYTES: usize = 5000;

#[derive(Args)]
pub struct Audit {
    /// Only this agent's calls.
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Only this session's calls.
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    /// Only this plugin's calls.
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    /// A time ago such as 2h, a UTC date, or an RFC 3339 time.
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Millis>,
    /// As --since.
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Millis>,
    /// Only calls in which something was refused.
    #[arg(long)]
    refused: bool,
    /// Print the smallest grants that would have let these calls through, and the grants that nothing has used.
    #[arg(long)]
    suggest: bool,
    /// How many of the newest to show.
    #[arg(long, default_value_t = 1000)]
    limit: usize,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("write 2h, 2026-01-31 or 2026-01-31T08:00:00Z")]
struct NotATime;

fn time(text: &str) -> std::result::Result<Millis, NotATime> {
    if let Ok(instant) = text.parse().or_else(|_| format!("{text}T00:00Z").parse::<jiff::Timestamp>()) {
        return Ok(instant.as_millisecond());
    }
    let ago = Span::try_from(text.to_string()).map_err(|_| NotATime)?;
    Ok(creel_core::now() - ago.0)
}

pub async fn audit(
    admin: &Admin,
    Audit { agent, session, plugin, since, until, refused, suggest, limit, json }: Audit,
) -> Result {
    let mut query = AuditQuery::default();
    query.session = match session {
        // A whole key may be that of an agent that has since been removed.
        Some(name) if !name.starts_with("agent:") => Some(admin.sessions().key(agent.as_deref(), Some(&name)).await?),
        whole_key => whole_key,
    };
    query.agent = agent.map(|id| id.to_lowercase());
    query.plugin = plugin.map(|name| name.to_lowercase());
    query.since = since;
    query.until = until;
    query.refused = refused;
    query.limit = Some(limit);
    if suggest {
        let advice = admin.audit().suggest(query).await?;
        if json {
            output::json(&advice)
        } else {
            print_advice(&advice)
        }
        return Ok(exit(true));
    }
    let records = admin.audit().query(query).await?;
    if json {
        output::json(&records)
    } else {
        records.iter().for_each(print)
    }
    Ok(exit(true))
}

/// As a script, in which all but the commands are comments.
fn print_advice(GrantAdvice { missing, not_grantable, unused, is_incomplete }: &GrantAdvice) {
    say(if missing.is_empty() { "# No grant is missing." } else { "# These would have let the calls through:" });
    missing.iter().for_each(|advice| say(&advice.command));
    if !not_grantable.is_empty() {
        say("\n# No grant lifts these:");
        not_grantable.iter().for_each(|refusal| say(format_args!("#   {}", one_line(&refusal.to_string()))));
    }
    say(if unused.is_empty() { "\n# No grant is unused." } else { "\n# Nothing has used these:" });
    unused.iter().for_each(|advice| say(&advice.command));
    if *is_incomplete && !unused.is_empty() {
        say("# Some calls touched more than their records hold, so check before you revoke.");
    }
}

fn print(record: &AuditRecord) {
    let who = record.session_key.clone().unwrap_or_else(|| format!("agent {}", record.agent_id));
    let (when, outcome) =
        (creel_core::text::clock(&rfc3339(record.time)), format!("{:?}", record.outcome).to_lowercase());
    say(one_line(&format!("{when}  {outcome:11}  {who}  {} {}", record.tool, record.arguments)));
    let touched =
        [("ran", &record.programs), ("read", &record.read), ("wrote", &record.written), ("sent", &record.requests)];
    let touched = touched.into_iter().flat_map(|(verb, list)| {
        list.iter().map(move |item| format!("{verb} {}", creel_core::text::shorten(item, SHOWN_BYTES)))
    });
    let more = (record.dropped > 0).then(|| format!("and {} more", record.dropped));
    let approval = record.approval.as_ref().map(|approval| match &approval.answer {
        Some(answer) => format!("{} by {}: {}", answer.decision, answer.by, approval.action),
        None => approval.action.clone(),
    });
    for detail in touched.chain(approval).chain(record.refusals.iter().map(ToString::to_string)).chain(more) {
        say(format_args!("    {}", one_line(&detail)));
    }
}
