//! A question as an MCP elicitation: a form with no fields, which the client's user accepts or declines.

use creel_runtime::internal::{Answer, Approver, Question};
use rmcp::model::{
    CancelledNotificationParam, ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction,
    ElicitationSchema, RequestId, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::{Peer, RoleServer};

/// Who answered, for the audit log.
const ANSWERED_BY: &str = "mcp";

pub fn is_supported(context: &RequestContext<RoleServer>) -> bool {
    let declared = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    declared.is_some_and(|elicitation| elicitation.supports_form())
}

pub fn request(question: &Question) -> ElicitRequest {
    let requested_schema = ElicitationSchema::new(Default::default());
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: question.text(),
        requested_schema,
    })
}

pub fn answer(result: &ElicitResult) -> Answer {
    match result.action {
        ElicitationAction::Accept => Answer::once(ANSWERED_BY),
        _ => Answer::deny(ANSWERED_BY, None),
    }
}

/// Asks by a request to the client, as MCP's versions before 2026-07-28 do.
pub struct ByRequest<'a>(pub &'a RequestContext<RoleServer>);

#[async_trait::async_trait]
impl Approver for ByRequest<'_> {
    async fn ask(&self, question: &Question) -> Option<Answer> {
        if !is_supported(self.0) {
            return None;
        }
        let (peer, request) = (&self.0.peer, ServerRequest::ElicitRequest(request(question)));
        let sent = peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await.ok()?;
        let mut open = OpenRequest { peer: peer.clone(), id: Some(sent.id.clone()) };
        let response = sent.await_response().await;
        open.id = None;
        match response {
            Ok(ClientResult::ElicitResult(result)) => Some(answer(&result)),
            _ => None,
        }
    }
}

/// Withdraws a question that has expired, or whose call is cancelled, so that the client stops showing it.
struct OpenRequest {
    peer: Peer<RoleServer>,
    /// `None` once it is answered.
    id: Option<RequestId>,
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            let peer = self.peer.clone();
            runtime.spawn(async move { peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await });
        }
    }
}
