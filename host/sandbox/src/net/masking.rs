//! Takes secrets out of an answer.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use creel_core::Mask;
use futures::{StreamExt, TryStreamExt};
use http::header::CONTENT_LENGTH;
use http::{HeaderValue, Response};

use super::body::{self, Body};

/// The status and the headers.
pub fn head(mask: &Mask, original: &reqwest::Response) -> Response<()> {
    let mut head = Response::new(());
    *head.status_mut() = original.status();
    for (name, value) in original.headers().iter().filter(|(name, _)| !mask.holds_in_any_case(name.as_str())) {
        if let Ok(value) = HeaderValue::from_bytes(&mask.bytes(value.as_bytes())) {
            let _ = head.headers_mut().try_append(name, value);
        }
    }
    head
}

pub fn whole(mask: &Mask, mut head: Response<()>, received: Vec<u8>) -> Response<Body> {
    let masked = match mask.bytes(&received) {
        Cow::Owned(masked) => masked,
        Cow::Borrowed(_) => received,
    };
    // The answer to a HEAD has no body, and states the length of another.
    if !masked.is_empty() {
        for (_, length) in head.headers_mut().iter_mut().filter(|(name, _)| *name == CONTENT_LENGTH) {
            *length = masked.len().into();
        }
    }
    head.map(|()| body::once(Ok(masked.into())))
}

/// If `received` breaks off, the end that was held back is dropped, since it may be the start of a secret.
pub fn stream(mask: Arc<Mask>, received: Body) -> Body {
    futures::stream::try_unfold(Some((mask, received, Vec::new())), |unfinished| async move {
        let Some((mask, mut received, mut held)) = unfinished else { return Ok(None) };
        Ok(Some(match received.try_next().await? {
            Some(piece) => (mask.stream_bytes(&mut held, &piece).into(), Some((mask, received, held))),
            None => (Bytes::copy_from_slice(&mask.bytes(&held)), None),
        }))
    })
    .boxed()
}
