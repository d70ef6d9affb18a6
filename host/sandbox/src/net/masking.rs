//! Takes secrets out of an answer.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use creel_core::Mask;
use futures::{StreamExt, TryStreamExt};
use http::header::CONTENT_LENGTH;
use http::{HeaderValue, Response};
use url::{Origin, Url};

use super::body::{self, Body, Stop};
use crate::ConfigWatch;

/// Knows the secrets that one answer could hold. The config can gain one while the answer is on its way.
pub struct Masker {
    mask: Arc<Mask>,
    config_watch: ConfigWatch,
    origin: Origin,
    server_had_secret_at_start: bool,
    /// Whether the answer is compressed or partial, so that no mask could find a secret in it.
    pub is_unmaskable: bool,
}

impl Masker {
    pub fn new(mask: Arc<Mask>, config_watch: ConfigWatch, url: &Url, server_had_secret_at_start: bool) -> Self {
        Self { mask, config_watch, origin: url.origin(), server_had_secret_at_start, is_unmaskable: false }
    }

    pub fn server_knows_a_secret(&self) -> bool {
        self.server_had_secret_at_start
            || (self.config_watch)().is_some_and(|config| config.sends_a_credential_to(&self.origin))
    }

    /// The mask for all that has been received so far.
    pub fn mask(&self) -> Result<Arc<Mask>, Stop> {
        let edited = (self.config_watch)();
        if self.is_unmaskable && edited.is_some_and(|config| config.sends_a_credential_to(&self.origin)) {
            let cause = "the request was sent, but its answer is compressed or partial, and the server has since been given a secret";
            return Err(Stop::Failed(cause.into()));
        }
        Ok(self.mask.clone())
    }
}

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
pub fn stream(masker: Masker, received: Body) -> Body {
    futures::stream::try_unfold(Some((masker, received, Vec::new())), |unfinished| async move {
        let Some((masker, mut received, mut held)) = unfinished else { return Ok(None) };
        Ok(Some(match received.try_next().await? {
            Some(piece) => (masker.mask()?.stream_bytes(&mut held, &piece).into(), Some((masker, received, held))),
            None => (Bytes::copy_from_slice(&masker.mask()?.bytes(&held)), None),
        }))
    })
    .boxed()
}
