//! `request_access`.

use creel_core::ToolOutput;
use creel_core::rules::REQUEST_ACCESS;
use creel_grants::approvals::{ExtraGrant, Subject, Wanted};
use creel_tools::{ApprovalWaiter, Traits};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::call::{Result, ToolContext, failed};
use super::definition::{REPEATABLE, SessionTool};

const MAX_TARGET_BYTES: usize = 4096;
const MAX_REASON_BYTES: usize = 2000;

/// Ask the owner for one path, site or program, and wait.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RequestAccess {
    read: Option<String>,
    write: Option<String>,
    net: Option<String>,
    program: Option<String>,
    reason: String,
}

impl RequestAccess {
    fn wanted(&self) -> Result<Wanted> {
        let targets = [("read", &self.read), ("write", &self.write), ("net", &self.net), ("program", &self.program)];
        // Models fill optional fields with empty strings.
        let mut given = targets
            .into_iter()
            .filter_map(|(kind, target)| Some((kind, target.as_ref().filter(|text| !text.is_empty())?)));
        let (Some((kind, target)), None) = (given.next(), given.next()) else {
            return Err(failed("give exactly one of read, write, net and program"));
        };
        if self.reason.trim().is_empty() || self.reason.len() > MAX_REASON_BYTES || target.len() > MAX_TARGET_BYTES {
            return Err(failed("give a reason of at most 2,000 bytes, and a target of at most 4,096"));
        }
        Wanted::parse(kind, target).map_err(failed)
    }
}

impl SessionTool for RequestAccess {
    const NAME: &str = REQUEST_ACCESS;
    const TRAITS: Traits = REPEATABLE;

    async fn run(self, context: ToolContext<'_>) -> Result {
        let ToolContext { access, call, store, turn, .. } = context;
        let waiter =
            call.waiter.as_ref().ok_or_else(|| failed("only a session can ask; `creel grant` gives an access"))?;
        let Some(grant) = access.authority.grant_for(&self.wanted()?, &access.chain, &access.identity.approved)? else {
            // An answer may have come while creel was not running.
            store.withdraw_approvals(turn).await?;
            return Ok(ToolOutput::json(json!({ "status": "ok", "note": "You have this access." })));
        };
        if grant.path().is_some_and(|path| !path.exists()) {
            return Err(failed("there is no such file or folder; to make one, ask for the folder that is to hold it"));
        }
        let question = access.question(REQUEST_ACCESS, context.arguments.clone(), Subject::Access(grant.clone()));
        call.report.lock().has_asked_for_access = true;
        waiter.approve(&question).await?;
        let how = if matches!(grant, ExtraGrant::Program(_)) { " Use exec." } else { "" };
        Ok(ToolOutput::json(json!({ "status": "ok", "note": format!("Approved: you may {grant}.{how}") })))
    }
}
