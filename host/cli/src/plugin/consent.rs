//! Says in plain words what a plugin may do, and asks for consent.

use std::io::{IsTerminal, Write};

use creel_admin::servers::{Code, Endpoint, Local, Remote, ToolChange, changes};
use creel_admin::{AgentGrant, Approval, Candidate, Kind, Plugins};
use creel_core::path::GuestPath;
use creel_core::text::{listed, one_line, shorten};
use creel_core::{AgentId, Needs, ToolSpec};
use creel_runtime::{Error, Options};

use crate::outcome::Result;
use crate::output::{note, say};

pub fn install(
    plugins: &Plugins,
    options: &Options,
    candidate: &Candidate,
    yes: bool,
    agent: Option<AgentId>,
) -> Result<()> {
    plugins.check(candidate)?;
    let Approval { manifest, digest, .. } = &candidate.approval;
    let is_ours = candidate.approval.is_built_in();
    say(describe(&candidate.approval));
    if let Some(old) = &candidate.replaces {
        let more = if manifest.needs.is_within(&old.manifest.needs) { "nothing new" } else { "MORE than that one" };
        say(format_args!(
            "It replaces version {:?} from {}, keeps its /data and grants, and asks for {more}.",
            old.manifest.version,
            one_line(&old.source)
        ));
        if candidate.approval.server.is_some() {
            say(describe_changes(&old.manifest.tools, &manifest.tools));
        }
    }
    if !candidate.admitted_by.is_empty() && !is_ours {
        say(format_args!("The config already lets these agents use it: {}", listed(&candidate.admitted_by)));
    }
    plugins.install(candidate, || Ok(yes || consents("Install?")?))?;
    say(format_args!("Installed {} at {digest}", manifest.name));
    if let Some(agent) = agent {
        AgentGrant::of_plugin(agent, &manifest.name).give(options)?;
    } else if !is_ours && candidate.admitted_by.is_empty() {
        note(format_args!("No agent can use it until you run: creel grant plugin {}", manifest.name));
    }
    Ok(())
}

pub fn consents(question: &str) -> Result<bool> {
    if std::io::stdin().is_terminal() {
        let _ = write!(std::io::stderr(), "{question} [y/N] ");
    }
    let mut answer = String::new();
    std::io::stdin()
        .read_line(&mut answer)
        .map_err(|error| Error::Failed(format!("cannot read the answer: {error}")))?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// The plugin's own words are quoted and kept short, and what it may do comes last, next to the question.
pub fn describe(approval: &Approval) -> String {
    let Approval { manifest, digest, kind, server, .. } = approval;
    let mut lines = vec![
        format!("{} {}: {}", manifest.name, quoted(&manifest.version), quoted(&manifest.description)),
        format!("  digest {digest}"),
    ];
    lines.extend(manifest.tools.iter().map(|tool| format!("  tool {}: {}", tool.name, quoted(&tool.description))));
    lines.extend(server.iter().flat_map(|server| endpoint_lines(&server.endpoint)));
    lines.extend(needs_lines(&manifest.needs, *kind, server.as_ref().map(|server| &server.endpoint)));
    joined(&lines)
}

/// What installing a server is consent to, before its tools are known.
pub fn describe_server(name: &str, endpoint: &Endpoint, needs: &Needs) -> String {
    let heading = vec![format!("{name}: an MCP server")];
    joined(&[heading, endpoint_lines(endpoint), needs_lines(needs, Kind::Mcp, Some(endpoint))].concat())
}

/// Nothing is shortened, since a change may lie anywhere in a long description.
fn describe_changes(old: &[ToolSpec], new: &[ToolSpec]) -> String {
    let mut lines = Vec::new();
    for change in changes(old, new) {
        match change {
            ToolChange::Added(tool) => lines.push(format!("  new tool {}: {:?}", tool.name, tool.description)),
            ToolChange::Removed(tool) => lines.push(format!("  tool {} is gone", tool.name)),
            ToolChange::Changed { old, new } => {
                lines.push(format!("  tool {} has changed", new.name));
                if old.description != new.description {
                    lines.extend([format!("    - {:?}", old.description), format!("    + {:?}", new.description)]);
                }
                if old.input_schema != new.input_schema {
                    lines.extend([format!("    - {}", old.input_schema), format!("    + {}", new.input_schema)]);
                }
            }
        }
    }
    if lines.is_empty() { "Its tools are the same.".into() } else { format!("Its tools differ:\n{}", joined(&lines)) }
}

fn endpoint_lines(endpoint: &Endpoint) -> Vec<String> {
    let Local { code, env, keys, .. } = match endpoint {
        Endpoint::Local(local) => local,
        Endpoint::Remote(Remote { headers, .. }) => {
            let mut lines = vec![format!("Its calls are sent to {endpoint}, whatever network an agent is granted.")];
            lines.extend(headers.iter().map(|(name, value)| format!("  with the header {name}: {value:?}")));
            return lines;
        }
    };
    let mut lines = vec![format!("It runs confined, whatever programs an agent is granted, as: {endpoint}")];
    lines.extend(env.iter().map(|(name, value)| format!("  with {name}={value:?}")));
    lines.extend(keys.iter().map(|(name, secret)| format!("  with a stand-in for the secret {secret} in {name}")));
    match code {
        Code::Installed { places, .. } => {
            lines.extend(places.iter().map(|place| format!("  and reads its own code in {place:?}")));
        }
        Code::Package(package) => {
            lines.push(format!("  and its package is fetched at install, from {}", listed(package.sites())));
        }
    }
    lines
}

fn needs_lines(needs: &Needs, kind: Kind, endpoint: Option<&Endpoint>) -> Vec<String> {
    let mut lines = vec!["Within what each agent is granted, it may:".to_string()];
    let path = |path: &GuestPath| {
        if path.as_path().parent().is_none() { "any file".into() } else { quoted(&path.to_string()) }
    };
    lines.extend(needs.read.iter().map(|read| format!("  read {}", path(read))));
    lines.extend(needs.write.iter().map(|write| format!("  read, change and delete {}", path(write))));
    lines.extend(needs.net.iter().map(|rule| {
        format!(
            "  send requests to {}",
            if rule.url() == "*" { format!("any host ({rule})") } else { rule.to_string() }
        )
    }));
    lines.extend(needs.secrets.iter().map(|name| format!("  use the secret {name}, without seeing it")));
    lines.extend(needs.programs.iter().map(|rule| {
        if rule.is_any() {
            "  start any native program".into()
        } else {
            format!("  start the native program {}, which may start others", quoted(rule.as_str()))
        }
    }));
    if let Some(Endpoint::Local(Local { code: Code::Installed { places, .. }, .. })) = endpoint
        && !needs.write.is_empty()
        && places.iter().any(|place| place.is_dir())
    {
        lines.push("  change its own code, in a session that has the code's folder as its workspace".into());
    }
    if matches!(endpoint, Some(Endpoint::Local(_))) || !needs.programs.is_empty() {
        lines.push("  read the variables in the agent's grants.env".into());
    }
    lines.push(match kind {
        Kind::Agent => format!("  be a session's brain, and call these tools: {}", listed(&needs.tools)),
        _ if matches!(endpoint, Some(Endpoint::Remote(_))) => {
            "  see the arguments of its calls, and nothing else".into()
        }
        _ => "  keep files in its own /data, and nothing else".into(),
    });
    lines
}

fn quoted(text: &str) -> String {
    format!("{:?}", shorten(text, 200))
}

fn joined(lines: &[String]) -> String {
    lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n")
}
