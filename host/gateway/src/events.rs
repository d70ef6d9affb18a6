//! `/api/events`. `status`, `message` and `approval` events come from the store and have ids. `text` events are a reply as it is
//! being written, and `output` events what a program prints; they have none, and a slow reader misses some.
//! `changed` says that the store holds something new which has no event of its own, such as a queued message.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{Query, State as Extract};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event as Sent, KeepAlive, Sse};
use creel_runtime::{Error, Event};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Failure, Result};
use crate::headers::header;
use crate::state::{Shared, State};

const BATCH: usize = 64;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct From {
    /// The id of the last event that was read, as in the `Last-Event-ID` header. Without it, the stream starts now.
    cursor: Option<i64>,
}

/// Streams what `produce` sends, and ends it when the client goes. A client that does not read only pauses it.
pub fn respond<F: Future<Output = ()> + Send + 'static>(
    produce: impl FnOnce(mpsc::Sender<Sent>) -> F,
) -> axum::response::Response {
    let (sender, mut receiver) = mpsc::channel(16);
    let producer = AbortOnDropHandle::new(tokio::spawn(produce(sender)));
    let events = futures::stream::poll_fn(move |context| {
        // The stream owns the task, so that dropping the one ends the other.
        let _ = &producer;
        receiver.poll_recv(context).map(|event| event.map(Ok::<_, Infallible>))
    });
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}

pub async fn stream(Extract(state): Shared, headers: HeaderMap, Query(From { cursor }): Query<From>) -> Result {
    let resumed = header(&headers, "last-event-id")?.map(|id| id.parse()).transpose();
    let cursor = resumed.map_err(|_| Failure::bad_request("Last-Event-ID must be an event's id"))?.or(cursor);
    let cursor = match cursor {
        Some(cursor) => cursor,
        None => state.admin.browser().journal_span().await?.1,
    };
    Ok(respond(move |out| async move {
        if let Some(Err(error)) = state.stopping.run_until_cancelled(follow(&state, cursor, &out)).await {
            let _ = out.send(Sent::default().event("error").data(json!(Failure::from(error)).to_string())).await;
        }
    }))
}

async fn follow(state: &Arc<State>, mut cursor: i64, out: &mpsc::Sender<Sent>) -> std::result::Result<(), Error> {
    let (mut activity, mut live) = (state.admin.process().activity(), state.admin.runtime().events());
    let send = async |name: &str, id: Option<i64>, data: serde_json::Value| {
        let mut event = Sent::default().event(name).data(data.to_string());
        if let Some(id) = id {
            event = event.id(id.to_string());
        }
        let _ = out.send(event).await;
    };
    send("open", Some(cursor), json!({})).await;
    let mut has_changed = false;
    loop {
        has_changed |= activity.borrow_and_update().has_changed();
        let (oldest, newest) = state.admin.browser().journal_span().await?;
        if !(oldest..=newest).contains(&cursor) {
            cursor = newest;
            send("reset", Some(cursor), json!({ "reason": "events were missed; read the lists again" })).await;
        }
        let (events, next) = state.admin.browser().journal(cursor, BATCH).await?;
        if std::mem::take(&mut has_changed) && events.is_empty() {
            send("changed", None, json!({})).await;
        }
        for event in events {
            send(event.kind(), Some(event.id), json!(event)).await;
        }
        cursor = next;
        if cursor < newest {
            continue;
        }
        loop {
            let event = tokio::select! {
                // Text first, so that no piece of a reply comes after the whole of it.
                biased;
                Some(event) = live.next() => event,
                _ = activity.changed() => {
                    has_changed = true;
                    break;
                }
            };
            let Some((name, data)) = live_only(event) else { break };
            send(name, None, data).await;
        }
    }
}

/// The name and data of an event that the store does not hold.
fn live_only(event: Event) -> Option<(&'static str, serde_json::Value)> {
    Some(match event {
        Event::Text { session_key, text, .. } => ("text", json!({ "sessionKey": session_key, "text": text })),
        Event::Output { session_key, text, .. } if !session_key.is_empty() => {
            ("output", json!({ "sessionKey": session_key, "text": text }))
        }
        Event::Retry { session_key, cause, .. } => ("retry", json!({ "sessionKey": session_key, "cause": cause })),
        Event::Reply { session_key, error: Some(error), .. } => {
            ("failure", json!({ "sessionKey": session_key, "cause": error }))
        }
        _ => return None,
    })
}
