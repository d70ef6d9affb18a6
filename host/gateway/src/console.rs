//! The web console's files. They hold no data, so they need no token.

use std::sync::Arc;

use axum::Router;
use axum::extract::State as Extract;
use axum::http::{StatusCode, header};
use axum::routing::get;

use crate::error::Failure;
use crate::state::{Shared, State};

macro_rules! files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../console/", $name)))),*] };
}

pub fn routes() -> Router<Arc<State>> {
    let files = files! {
        "index.html" "icon.svg" "main.js"
        "lib/api.js" "lib/dom.js" "lib/events.js" "lib/format.js"
        "lib/live.js" "lib/router.js" "lib/shared.js"
        "sessions/access.js" "sessions/call.js" "sessions/changes.js" "sessions/composer.js"
        "sessions/conversation.js" "sessions/list.js" "sessions/new.js" "sessions/scrolling.js" "sessions/session.js"
        "sessions/sessions.js" "sessions/step.js" "sessions/transcript.js" "sessions/tree.js"
        "sessions/unsent.js"
        "styles/base.css" "styles/conversation.css" "styles/shell.css" "styles/views.css"
        "ui/effects.js" "ui/filters.js" "ui/icon.js" "ui/markdown.js"
        "ui/parts.js" "ui/questions.js"
        "vendor/hooks.js" "vendor/marked.js" "vendor/preact.js"
        "views/audit.js" "views/cost.js" "views/inbox.js" "views/plugins.js"
        "views/schedules.js" "views/sign-in.js"
    };
    let mut router = Router::new();
    for (name, content) in files {
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("/".into(), "text/html; charset=utf-8"),
            Some("css") => (format!("/{name}"), "text/css; charset=utf-8"),
            Some("svg") => (format!("/{name}"), "image/svg+xml"),
            _ => (format!("/{name}"), "text/javascript; charset=utf-8"),
        };
        let serve = async move |Extract(state): Shared| {
            if !state.admin.config().gateway.control_ui.enabled {
                return Err(Failure::new(StatusCode::NOT_FOUND, "gateway.controlUi.enabled is false"));
            }
            Ok(([(header::CONTENT_TYPE, kind)], content))
        };
        router = router.route(&path, get(serve));
    }
    router
}
