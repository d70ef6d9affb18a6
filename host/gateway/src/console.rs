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
    let files = files!("index.html" "style.css" "icon.svg" "api.js" "approvals.js" "dom.js" "inspector.js" "lists.js" "main.js" "transcript.js" "tree.js");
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
