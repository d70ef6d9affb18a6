//! Every route. The OpenAPI document is generated from this table and the handlers' types.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::{get_with, post_with};
use aide::openapi::{OpenApi, SecurityScheme};
use aide::transform::{TransformOpenApi, TransformOperation};
use axum::extract::{DefaultBodyLimit, State as Extract};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::error::{Failure, Result};
use crate::{Shared, State, api, completions, console, events, guard, invoke, metrics};

fn documented() -> ApiRouter<Arc<State>> {
    fn says(summary: &'static str) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
        move |operation| operation.summary(summary)
    }
    ApiRouter::new()
        .api_route(
            "/v1/chat/completions",
            post_with(
                completions::chat::complete,
                says("Send a message, and get the reply once its whole tree has settled"),
            ),
        )
        .api_route(
            "/v1/responses",
            post_with(completions::responses::respond, says("The same, through the Responses API")),
        )
        .api_route("/v1/models", get_with(completions::models, says("List the agents, as models")))
        .api_route("/tools/invoke", post_with(invoke::invoke, says("Call one tool under an agent's grants")))
        .api_route("/api/agents", get_with(api::agents, says("List agents")))
        .api_route("/api/sessions", get_with(api::sessions, says("List sessions, most recently active first")))
        .api_route("/api/sessions/{key}", get_with(api::session, says("Show a session")))
        .api_route(
            "/api/sessions/{key}/tree",
            get_with(api::tree, says("List the tree that a session belongs to, newest first")),
        )
        .api_route("/api/sessions/{key}/grants", get_with(api::grants, says("Show all that a session can reach")))
        .api_route(
            "/api/sessions/{key}/messages",
            get_with(api::messages, says("List a session's messages, newest first"))
                .post_with(api::send, says("Store a message, and return at once")),
        )
        .api_route(
            "/api/sessions/{key}/spawn",
            post_with(api::spawn, says("Start a subagent; the body is that of sessions_spawn")),
        )
        .api_route(
            "/api/sessions/{key}/steer",
            post_with(api::steer, says("Put a message into the turn that is under way")),
        )
        .api_route(
            "/api/sessions/{key}/stop",
            post_with(api::stop, says("Cancel the work of a session and its descendants")),
        )
        .api_route("/api/requests/{id}", get_with(api::request, says("Show what has come of a message")))
        .api_route("/api/audit", get_with(api::audit, says("List tool calls, newest first")))
        .api_route("/api/plugins", get_with(api::plugins, says("List plugins")))
        .api_route("/api/jobs", get_with(api::jobs, says("List cron jobs and heartbeats")))
        .api_route("/api/events", get_with(events::stream, says("Follow statuses and messages, as server-sent events")))
        .api_route("/metrics", get_with(metrics::report, says("Metrics for Prometheus")))
}

pub fn app(state: Arc<State>) -> Router {
    let private = Router::from(documented())
        .route("/api/openapi.json", get(document))
        .fallback(StatusCode::NOT_FOUND)
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(state.clone(), guard::private));
    let public = console::routes().route("/healthz", get(Json(json!({ "ok": true })))).route("/readyz", get(ready));
    public.merge(private).layer(from_fn_with_state(state.clone(), guard::front)).with_state(state)
}

async fn document() -> Json<OpenApi> {
    fn about(api: TransformOpenApi<'_>) -> TransformOpenApi<'_> {
        let (bearer_format, description, extensions) = Default::default();
        let bearer = SecurityScheme::Http { scheme: "bearer".into(), bearer_format, description, extensions };
        api.title("creel")
            .version(env!("CARGO_PKG_VERSION"))
            .security_scheme("token", bearer)
            .security_requirement("token")
    }
    let mut api = OpenApi::default();
    drop(documented().finish_api_with(&mut api, about));
    Json(api)
}

async fn ready(Extract(state): Shared) -> Result<Json<Value>> {
    let checking = state.clone();
    let health = state.workers.spawn(async move { checking.runtime.operator().check_health() }).await;
    match health {
        Ok(Ok(())) if !state.stopping.is_cancelled() => Ok(Json(json!({ "ok": true }))),
        // Anyone may ask, so the cause is not given.
        _ => Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the gateway is stopping, or its store has failed")),
    }
}
