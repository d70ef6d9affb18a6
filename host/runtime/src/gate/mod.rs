//! The one check that every tool call passes when it executes, whoever asks for it.

mod recording;
mod reload;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use creel_core::{Content, ToolOutput, text};
use creel_grants::{Authority, Chain, MountKind, Permit, Refusal};
use creel_sandbox::{Call, Claims, Failure, Footprint};
use creel_store::{Session, SessionId};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(crate) use self::recording::Recording;
use crate::plugins::{Kind, Plugin, Tool};
use crate::reload::Reloader;
use crate::{Host, arguments};

/// A tool's permit and call context, worked out once.
type Prepared = (Arc<Permit>, Arc<str>);

pub(crate) struct Gate {
    pub host: Arc<Host>,
    pub chain: Chain,
    pub authority: Authority,
    /// Its id and key; `None` for a direct call.
    session: Option<(SessionId, String)>,
    claims: Claims,
    prepared: Mutex<HashMap<String, Prepared>>,
    /// The component that takes the turn.
    brain: OnceLock<String>,
    pub reloader: Arc<Reloader>,
    /// This gate under the newest config, once there has been an edit.
    successor: Mutex<Option<Arc<Self>>>,
}

impl Gate {
    pub fn new(host: Arc<Host>, chain: Chain, session: Option<&Session>) -> Result<Self, Refusal> {
        Self::for_session(host, chain, session.map(|session| (session.id, session.key.to_string())))
    }

    fn for_session(host: Arc<Host>, chain: Chain, session: Option<(SessionId, String)>) -> Result<Self, Refusal> {
        Ok(Self {
            authority: host.authority(&chain)?,
            claims: claims(host.clone(), session.as_ref().map(|(id, _)| *id)),
            prepared: Mutex::default(),
            brain: OnceLock::new(),
            reloader: host.reloader(),
            successor: Mutex::default(),
            host,
            chain,
            session,
        })
    }

    fn session_key(&self) -> Option<&str> {
        self.session.as_ref().map(|(_, key)| key.as_str())
    }

    /// A granted folder that is missing is a mistake to report, not an empty folder to work in.
    pub fn check_mounts(&self) -> Result<(), String> {
        let missing =
            self.authority.mounts().iter().find(|mount| mount.kind == MountKind::Granted && !mount.host.exists());
        missing.map_or(Ok(()), |mount| {
            let (agent, path) = (self.authority.agent(), mount.spelt.to_string_lossy());
            Err(format!("{path} is granted to agent {agent}, but does not exist; create it, or run: creel revoke --agent {agent} read {}", text::shell_word(&path)))
        })
    }

    /// The tools to tell a brain of. Leaving one out is no enforcement: [`Self::admit`] is.
    pub fn offered(&self) -> impl Iterator<Item = &Tool> {
        let config = &self.host.config;
        let set_up = |tool: &Tool| match tool.spec.name.as_str() {
            "web_search" => config.tools.web.search.is_some(),
            "message" => !config.channels.0.is_empty(),
            "cron" => config.cron.enabled,
            "agents_list" => config.agents.len() > 1,
            _ => true,
        };
        self.host.plugins.tools().filter(move |tool| set_up(tool) && self.authority.admits(tool.policy_name()))
    }

    pub fn find(&self, name: &str) -> Result<&Tool, String> {
        self.host.plugins.tool(name).ok_or_else(|| {
            let known = text::listed(self.offered().map(|tool| &tool.spec.name));
            let hint = if name == "python" { ". To add it, run: creel plugin install python" } else { "" };
            format!("unknown tool `{}`; the known ones are {known}{hint}", text::shorten(name, 80))
        })
    }

    /// Decides whether the call may run, records that it starts, and gives its checked arguments. The caller has asked
    /// for [`Self::successor`] first.
    pub fn admit(&self, name: &str, arguments: &str, recording: &mut Recording) -> Result<(&Tool, Value), ToolOutput> {
        let tool = self.admit_tool(name, recording)?;
        let wrong =
            |why: String| if tool.plugin.is_some() { ToolOutput::error(why) } else { crate::tools::failed(why) };
        let arguments = arguments::check(tool, arguments).map_err(wrong)?;
        recording.start()?;
        Ok((tool, arguments))
    }

    /// For work that the host does in a sandboxed tool's place: all that the tool itself would be given now.
    pub fn admit_sandboxed(&self, name: &str, recording: &mut Recording) -> Result<Call, ToolOutput> {
        let successor = self.successor(name).map_err(|refusal| recording.refuse_plainly(refusal))?;
        let gate = successor.as_deref().unwrap_or(self);
        let plugin = gate.admit_tool(name, recording)?.plugin.as_ref();
        let plugin = plugin.ok_or_else(|| ToolOutput::error(format!("{name} is not a sandboxed tool")))?;
        recording.start()?;
        Ok(gate.call_for(plugin, name, recording.footprint.clone()))
    }

    fn admit_tool(&self, name: &str, recording: &mut Recording) -> Result<&Tool, ToolOutput> {
        let tool = self.find(name).map_err(|error| recording.refuse(None, ToolOutput::error(error)))?;
        recording.record.tool.clone_from(&tool.spec.name);
        recording.record.plugin = tool.plugin.as_ref().map(|plugin| plugin.manifest.name.clone());
        if let Err(refusal) = self.check(tool) {
            let output = if tool.plugin.is_some() {
                ToolOutput::error(refusal.to_string())
            } else {
                crate::tools::forbidden(&refusal)
            };
            return Err(recording.refuse(Some(refusal), output));
        }
        Ok(tool)
    }

    /// The verdict on a tool, before its arguments are looked at.
    pub fn check(&self, tool: &Tool) -> Result<(), Refusal> {
        self.authority.check_tool(tool.policy_name())?;
        let Some(plugin) = tool.plugin.as_ref().filter(|plugin| !plugin.manifest.needs.secrets.is_empty()) else {
            return Ok(());
        };
        let (permit, _) = self.prepare(plugin, &tool.spec.name);
        plugin.manifest.needs.secrets.iter().try_for_each(|name| permit.check_secret(name))
    }

    /// What the sandbox is given for a call of `tool`. `explain` asks the same.
    pub fn call_for(&self, plugin: &Plugin, tool: &str, footprint: Footprint) -> Call {
        let (permit, context) = self.prepare(plugin, tool);
        Call { limits: *permit.limits(), permit: Some(permit), claims: self.claims.clone(), context, footprint }
    }

    fn prepare(&self, plugin: &Plugin, tool: &str) -> Prepared {
        let mut prepared = self.prepared.lock();
        if let Some(known) = prepared.get(tool) {
            return known.clone();
        }
        let permit = self.authority.permit(&plugin.manifest.name, tool, plugin.approved_needs());
        let context = self.context(plugin, permit.limits());
        prepared.entry(tool.into()).or_insert((Arc::new(permit), context)).clone()
    }

    pub fn context(&self, plugin: &Plugin, limits: &creel_core::config::Limits) -> Arc<str> {
        let config = &self.host.config;
        let settings = match (&config.tools.web.search, plugin.manifest.name.as_str()) {
            (Some(search), "web") => json!({ "provider": search.provider, "endpoint": search.endpoint }),
            (_, name) => config.plugins.entries.get(name).map(|entry| entry.config.clone()).unwrap_or_default(),
        };
        let context = json!({
            "agentId": self.chain.agent,
            "sessionKey": self.session_key(),
            "depth": self.chain.depth(),
            "maxChildren": config.defaults.subagents.max_children_per_agent,
            "outputBytes": limits.output_bytes(),
            "writeBytes": limits.write_bytes(),
            "timeoutSeconds": limits.timeout().as_secs_f64(),
            "config": settings,
        });
        self.host.mask.masked(context.to_string()).into()
    }

    /// Runs an admitted call in the sandbox.
    pub async fn run(&self, plugin: &Plugin, tool: &Tool, arguments: &Value, recording: &Recording) -> ToolOutput {
        let call = self.call_for(plugin, &tool.spec.name, recording.footprint.clone());
        let (sandbox, guest) = match plugin.guest(&self.host).await {
            Ok(loaded) => loaded,
            Err(error) => return ToolOutput::error(error),
        };
        let result = if plugin.kind == Kind::Foreign {
            let calling = sandbox.call_foreign(guest, call, &plugin.manifest.name, &tool.spec.name, arguments);
            Box::pin(calling).await.map(checked)
        } else {
            let envelope = sandbox.call(guest, call, &tool.spec.name, &arguments.to_string()).await;
            envelope
                .map(|envelope| serde_json::from_str(&envelope).map_err(|error| error.to_string()).and_then(checked))
        };
        match result {
            Ok(Ok(output)) => output,
            Ok(Err(why)) => {
                ToolOutput::error(format!("the plugin {} returned a malformed result: {why}", plugin.manifest.name))
            }
            Err(Failure::Guest(error)) => ToolOutput::error(error),
            Err(failure) => ToolOutput::error(format!("{}: {failure}", tool.spec.name)),
        }
    }
}

fn claims(host: Arc<Host>, session: Option<SessionId>) -> Claims {
    Arc::new(move |test| {
        let holder = host.store.read(|db| db.claim_holder(session, &[], test)).map_err(|error| error.to_string())?;
        Ok(holder.map(|run| run.report.session_key))
    })
}

fn checked(output: ToolOutput) -> Result<ToolOutput, String> {
    use base64::Engine;
    // A picture that providers reject would fail every later request of the session.
    let is_sound = |block: &Content| match block {
        Content::Image { data, mime_type } => {
            ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&mime_type.as_str())
                && base64::engine::general_purpose::STANDARD.decode(data).is_ok()
        }
        _ => true,
    };
    if !output.content.iter().all(is_sound) {
        return Err("an image must be PNG, JPEG, GIF or WebP, in base64".into());
    }
    if output.structured_content.iter().all(creel_core::is_shallow) {
        Ok(output)
    } else {
        Err("its data nests more than 64 deep".into())
    }
}
