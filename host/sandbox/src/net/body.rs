//! The bodies of requests and answers, and the reasons why one stops.

use bytes::Bytes;
use creel_grants::Refusal;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

/// A body, piece by piece. One that is cut off ends with an error.
pub type Body = BoxStream<'static, Result<Bytes, Stop>>;

/// How the two bodies of an exchange travel.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delivery {
    /// Each is read to its end before any of it is passed on.
    Whole,
    /// Each is passed on as it comes. The answer has a `Content-Length` only where the mask cannot make it untrue.
    Streamed { upload_length: Option<u64> },
}

/// Why a request got no answer, or only part of one.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Stop {
    #[error("{0}")]
    Refused(Box<Refusal>),
    /// A limit or a missing secret. The caller is told even if the guest says nothing.
    #[error("{0}")]
    Noted(String),
    #[error("{0}")]
    Failed(String),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

pub fn once(piece: Result<Bytes, Stop>) -> Body {
    stream::iter([piece]).boxed()
}

pub async fn collect(mut body: Body) -> Result<Vec<u8>, Stop> {
    // A body of one piece is not copied.
    let Some(mut whole) = body.try_next().await?.map(Vec::from) else { return Ok(Vec::new()) };
    while let Some(piece) = body.try_next().await? {
        whole.extend_from_slice(&piece);
    }
    Ok(whole)
}
