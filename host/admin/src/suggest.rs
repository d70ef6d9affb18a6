//! What the audit log says about grants: the smallest that were missing, and those that nothing has used.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use creel_core::config::{Access, Agent, Config, SecretGrant};
use creel_core::path::within;
use creel_core::rules::{METHODS, NetRule, ToolName};
use creel_core::text::shell_word;
use creel_grants::approvals::Wanted;
use creel_grants::{Authority, Chain, MissingGrant, NetworkUse, Refusal};
use creel_runtime::Error;
use creel_sandbox::fs::trail;
use creel_tools::{AuditQuery, AuditRecord, Registry};
use serde::Serialize;
use url::Url;

use crate::Audit;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GrantAdvice {
    /// The grants that would have let the chosen calls through.
    pub missing: Vec<Advice>,
    /// Their refusals that no grant lifts.
    pub not_grantable: Vec<Refusal>,
    /// The grants that no call of their agent has used in that time.
    pub unused: Vec<Advice>,
    /// Whether some call touched more than its record holds, so that a grant may only seem unused.
    pub is_incomplete: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    pub agent_id: String,
    /// A word of `creel grant`.
    pub kind: String,
    pub subject: String,
    /// What gives it, or takes it away.
    pub command: String,
}

impl Advice {
    fn new(verb: &str, agent: &str, kind: &str, subject: &str) -> Self {
        let command = format!("creel {verb} --agent {agent} {kind} {}", shell_word(subject));
        Self { agent_id: agent.into(), kind: kind.into(), subject: subject.into(), command }
    }

    fn for_plugin(mut self, plugin: Option<&str>) -> Self {
        self.command.extend(plugin.map(|name| format!(" --plugin {}", shell_word(name))));
        self
    }
}

impl Audit {
    /// What is missing comes from the calls that `query` picks. What is unused is judged by all calls of the same time.
    pub async fn suggest(&self, query: AuditQuery) -> Result<GrantAdvice, Error> {
        let registry = self.toolbox.current();
        let mut advice = GrantAdvice::default();
        let mut of_all = AuditQuery::default();
        (of_all.since, of_all.until) = (query.since, query.until);
        let only_agent = query.agent.clone();
        let picked = self.query(query).await?;
        advice.add_missing(&registry, picked.iter().flat_map(|record| &record.refusals));

        let all = self.query(of_all).await?;
        let is_chosen = |agent: &&Agent| only_agent.as_ref().is_none_or(|id| id == agent.id.as_str());
        for agent in registry.setup.config.agents.iter().filter(is_chosen) {
            let own: Vec<&AuditRecord> = all.iter().filter(|record| record.agent_id == agent.id.as_str()).collect();
            advice.is_incomplete |= own.iter().any(|record| record.dropped > 0);
            advice.unused.extend(unused(&registry, agent, &own));
        }
        Ok(advice)
    }
}

impl GrantAdvice {
    fn add_missing<'a>(&mut self, registry: &Registry, refusals: impl Iterator<Item = &'a Refusal>) {
        // By agent, kind, subject and plugin. A site has the methods that were tried.
        let mut wanted: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
        let mut seen = BTreeSet::new();
        for refusal in refusals.filter(|refusal| seen.insert((&refusal.tried, &refusal.layer, &refusal.fix))) {
            let first_word = refusal.tried.split(' ').next().unwrap_or_default();
            // A tool can send any word as a method, and no rule admits one that it does not know.
            let is_grantable = |missing: &MissingGrant<'_>| missing.kind != "net" || METHODS.contains(&first_word);
            let Some(missing) = refusal.missing_grant().filter(is_grantable) else {
                self.not_grantable.push(refusal.clone());
                continue;
            };
            match still_missing(registry, refusal, &missing) {
                Err(obstacle) => {
                    self.not_grantable.push(Refusal::new(&refusal.tried, obstacle.layer, obstacle.reason, obstacle.fix))
                }
                Ok(None) => {}
                Ok(Some(subject)) => {
                    let methods = wanted.entry((missing.agent, missing.kind, subject, missing.plugin)).or_default();
                    methods.extend((missing.kind == "net").then_some(first_word));
                }
            }
        }
        for ((agent, kind, subject, plugin), methods) in &wanted {
            let is_path = matches!(*kind, "read" | "write");
            let has = |wider: &'a str, path: &Path| {
                (wider, path) != (*kind, Path::new(subject))
                    && wanted.contains_key(&(*agent, wider, path.to_string_lossy().into(), None))
            };
            if is_path && Path::new(subject).ancestors().any(|path| has("write", path) || has(kind, path)) {
                continue;
            }
            let mut advice = Advice::new("grant", agent, kind, subject).for_plugin(*plugin);
            if !methods.is_empty() {
                advice.command += &format!(" --methods {}", Vec::from_iter(methods.iter().copied()).join(","));
            }
            self.missing.push(advice);
        }
    }
}

/// The subject to grant, unless the agent has it by now. It fails if the grant would not be enough.
fn still_missing(
    registry: &Registry,
    refusal: &Refusal,
    missing: &MissingGrant<'_>,
) -> Result<Option<String>, Refusal> {
    let Ok(agent) = missing.agent.parse() else { return Ok(None) };
    let chain = Chain::root(agent, None, registry.setup.config.home.scratch("").join("tmp"));
    let Ok(authority) = registry.setup.authority(&chain) else { return Ok(None) };
    // A rule with only some methods is enough for a request that has one of them.
    if let Some((method, url)) = parse_request(&refusal.tried)
        && let Ok(egress) = authority.file_tools_permit().check_request(method, &url)
        && egress.if_private.is_none_or(|if_private| if_private.reason != refusal.reason)
    {
        return Ok(None);
    }
    let mut subject = missing.subject.clone();
    if missing.kind == "write" {
        // Only what exists can be granted.
        let existing = Path::new(&subject).ancestors().find(|path| path.exists());
        subject = existing.map(|path| path.to_string_lossy().into_owned()).unwrap_or_default();
    }
    let is_missing = match Wanted::parse(missing.kind, &subject) {
        Ok(wanted) => {
            let grant = authority.grant_for(&wanted, &chain, &[])?;
            grant.is_some_and(|grant| grant.path().is_none_or(Path::exists))
        }
        Err(_) => !has_by_name(registry, &authority, missing),
    };
    Ok(is_missing.then_some(subject))
}

fn parse_request(request: &str) -> Option<(&str, Url)> {
    let (method, url) = request.split_once(' ')?;
    Some((method, url.parse().ok()?))
}

fn has_by_name(
    registry: &Registry,
    authority: &Authority,
    MissingGrant { kind, subject, plugin, .. }: &MissingGrant<'_>,
) -> bool {
    match *kind {
        "secret" => {
            authority.permit(plugin.unwrap_or("files"), NetworkUse::Granted, None).check_secret(subject).is_ok()
        }
        "plugin" => authority.admits(ToolName { name: subject, plugin: Some(subject) }),
        _ => registry.tool(subject).is_some_and(|tool| authority.admits(tool.policy_name())),
    }
}

fn unused(registry: &Registry, agent: &Agent, records: &[&AuditRecord]) -> Vec<Advice> {
    let config: &Config = &registry.setup.config;
    let all = |list: fn(&AuditRecord) -> &BTreeSet<String>| -> BTreeSet<&str> {
        records.iter().flat_map(|record| list(record)).map(String::as_str).collect()
    };
    let (read, written) = (all(|record| &record.read), all(|record| &record.written));
    let requests: Vec<(&str, Url)> = all(|record| &record.requests).into_iter().filter_map(parse_request).collect();
    let started: BTreeSet<&str> =
        all(|record| &record.programs).into_iter().filter_map(|line| line.split(' ').next()).collect();

    let mut unused = Vec::new();
    let mut add = |kind, subject: &str| unused.push(Advice::new("revoke", agent.id.as_str(), kind, subject));
    for grant in &agent.grants.fs {
        let real = trail(&grant.host).real;
        let touches = |paths: &BTreeSet<&str>| paths.iter().any(|path| within(Path::new(path), &real));
        match (touches(&read), touches(&written)) {
            (false, false) => add("read", &grant.host.to_string_lossy()),
            (true, false) if grant.access == Access::Write => add("write", &grant.host.to_string_lossy()),
            _ => {}
        }
    }
    let is_used = |rule: &NetRule| requests.iter().any(|(method, url)| rule.allows(method, url));
    agent.grants.net.iter().filter(|rule| !is_used(rule)).for_each(|rule| add("net", &rule.url()));
    let file_name = |program: &str| program.rsplit('/').next().unwrap_or_default().to_owned();
    for rule in &agent.grants.programs {
        if !started.iter().any(|program| rule.is_any() || file_name(program) == file_name(rule.as_str())) {
            add("program", rule.as_str());
        }
    }
    for plugin in registry.setup.plugins.all().filter(|plugin| plugin.is_third_party() && !plugin.is_brain()) {
        let name = plugin.name();
        let is_granted = agent.tools.names(ToolName { name, plugin: Some(name) })
            && agent.tools.admits(ToolName { name, plugin: Some(name) });
        if is_granted && records.iter().all(|record| record.plugin.as_deref() != Some(name)) {
            add("plugin", name);
        }
    }
    for SecretGrant { name, plugin } in &agent.grants.secrets {
        if config.secrets.get(name).is_some_and(|secret| requests.iter().all(|(_, url)| url.origin() != secret.send_to))
        {
            unused.push(Advice::new("revoke", agent.id.as_str(), "secret", name).for_plugin(plugin.as_deref()));
        }
    }
    unused
}
