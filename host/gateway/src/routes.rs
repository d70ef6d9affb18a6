//! Every route. The OpenAPI document is generated from this table and the handlers' types.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State as Extract};
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::api::{conversation, messages, oversight, sessions};
use crate::error::{Failure, Result};
use crate::openapi::{Describe, Described, Document};
use crate::state::{Shared, State};
use crate::{approvals, changes, completions, console, events, guard, invoke, metrics};

/// A route that needs the token, and that the OpenAPI document lists.
struct Route {
    method: &'static str,
    path: &'static str,
    summary: &'static str,
    handler: MethodRouter<Arc<State>>,
    describe: Describe,
}

impl Route {
    fn get<H, T: 'static, A>(path: &'static str, handler: H, summary: &'static str) -> Self
    where
        H: Handler<T, Arc<State>> + Described<A>,
    {
        Self { method: "get", path, summary, handler: get(handler), describe: H::describe }
    }

    fn post<H, T: 'static, A>(path: &'static str, handler: H, summary: &'static str) -> Self
    where
        H: Handler<T, Arc<State>> + Described<A>,
    {
        Self { method: "post", path, summary, handler: post(handler), describe: H::describe }
    }
}

fn documented() -> Vec<Route> {
    vec![
        Route::post(
            "/v1/chat/completions",
            completions::chat::complete,
            "Send a message, and get the reply once its whole tree has settled",
        ),
        Route::post("/v1/responses", completions::responses::respond, "The same, through the Responses API"),
        Route::get("/v1/models", completions::models, "List the agents, as models"),
        Route::post("/tools/invoke", invoke::invoke, "Call one tool under an agent's grants"),
        Route::get("/api/agents", oversight::agents, "List agents"),
        Route::get("/api/sessions", sessions::list, "List sessions, most recently active first"),
        Route::get("/api/search", sessions::search, "Find messages in all transcripts, newest first"),
        Route::get("/api/sessions/{key}", sessions::show, "Show a session"),
        Route::get("/api/sessions/{key}/tree", sessions::tree, "List the tree that a session belongs to, newest first"),
        Route::get(
            "/api/sessions/{key}/outline",
            sessions::outline,
            "Show that tree in reading order, with its totals",
        ),
        Route::get("/api/sessions/{key}/grants", sessions::grants, "Show all that a session can reach"),
        Route::get("/api/sessions/{key}/explain", sessions::explain, "Ask a session's gate what it would allow"),
        Route::get(
            "/api/sessions/{key}/conversation",
            conversation::show,
            "Show steps, how turns ended, and what is under way",
        ),
        Route::get("/api/sessions/{key}/messages/{id}/calls/{position}", conversation::call, "Show all of a tool call"),
        Route::get("/api/sessions/{key}/messages/{id}/pictures", conversation::pictures, "List a message's pictures"),
        Route::get("/api/sessions/{key}/messages", sessions::messages, "List a session's messages, newest first"),
        Route::post("/api/sessions/{key}/messages", messages::send, "Store a message, and return at once"),
        Route::post("/api/sessions/{key}/retry", messages::retry, "Send the message that began a turn once more"),
        Route::post(
            "/api/sessions/{key}/spawn",
            messages::spawn,
            "Start a subagent; the body is that of sessions_spawn",
        ),
        Route::post("/api/sessions/{key}/steer", messages::steer, "Put a message into the turn that is under way"),
        Route::post("/api/sessions/{key}/stop", sessions::stop, "Cancel the work of a session and its descendants"),
        Route::post("/api/sessions/{key}/archive", sessions::archive, "Put a session and its subagents away"),
        Route::post("/api/sessions/{key}/restore", sessions::restore, "Bring an archived session back"),
        Route::get("/api/drafts", changes::drafts, "List the sessions with an unmerged draft"),
        Route::get(
            "/api/sessions/{key}/changes",
            changes::list,
            "Show a draft, or the last request's changes to files",
        ),
        Route::get("/api/sessions/{key}/diffs", changes::diffs, "The same file by file, for reading"),
        Route::post("/api/sessions/{key}/merge", changes::merge, "Apply a draft, wholly or not at all"),
        Route::post("/api/sessions/{key}/discard", changes::discard, "Drop a draft"),
        Route::post("/api/sessions/{key}/undo", changes::undo, "Take back the last requests' changes to files"),
        Route::get("/api/requests/{id}", messages::request, "Show what has come of a message"),
        Route::get("/api/approvals", approvals::list, "List the questions that wait for an owner, oldest first"),
        Route::post("/api/approvals/{id}", approvals::answer, "Answer one; only the first answer counts"),
        Route::get("/api/audit", oversight::audit, "List tool calls, newest first"),
        Route::get("/api/plugins", oversight::plugins, "List plugins"),
        Route::get("/api/jobs", oversight::jobs, "List cron jobs and heartbeats"),
        Route::get("/api/jobs/{agent}/{name}/runs", oversight::job_runs, "List a job's runs, newest first"),
        Route::post("/api/jobs/{agent}/{name}/runs", oversight::run_job, "Run a job now"),
        Route::get("/api/usage", oversight::usage, "Show cost by day, agent and model"),
        Route::get("/api/events", events::stream, "Follow statuses and messages, as server-sent events"),
        Route::get("/metrics", metrics::report, "Metrics for Prometheus"),
    ]
}

pub fn app(state: Arc<State>) -> Router {
    let mut private = Router::new();
    for route in documented() {
        private = private.route(route.path, route.handler);
    }
    let private = private
        .route("/api/openapi.json", get(document))
        .fallback(StatusCode::NOT_FOUND)
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(state.clone(), guard::private_route));
    let public = console::routes().route("/healthz", get(Json(json!({ "ok": true })))).route("/readyz", get(ready));
    public.merge(private).layer(from_fn_with_state(state.clone(), guard::every_route)).with_state(state)
}

async fn document() -> Json<Value> {
    let mut document = Document::new();
    for route in documented() {
        document.add(route.method, route.path, route.summary, route.describe);
    }
    Json(document.finish())
}

async fn ready(Extract(state): Shared) -> Result<Json<Value>> {
    let checking = state.clone();
    let health = state.workers.spawn(async move { checking.admin.process().check_health().await }).await;
    match health {
        Ok(Ok(())) if !state.stopping.is_cancelled() => Ok(Json(json!({ "ok": true }))),
        // Anyone may ask, so the cause is not given.
        _ => Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the gateway is stopping, or its store has failed")),
    }
}
