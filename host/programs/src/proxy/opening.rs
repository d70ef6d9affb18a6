//! Recognises a client's protocol from its first bytes.

use std::io::{self, Cursor};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

/// The most that a request's line and headers may take together.
pub const MAX_HEAD_BYTES: usize = 64 << 10;
/// Reads are bounded, because all the bytes so far are scanned again after each one.
const MAX_READS: usize = 64;
/// The type of the TLS record that starts a handshake.
const TLS_HANDSHAKE: u8 = 22;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Stream<'a> = Box<dyn Duplex + 'a>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Opening {
    Http,
    Tls,
    Other,
    /// The client closed its side without sending a byte.
    Closed,
}

/// Reads into `start` until it shows what the client speaks.
pub async fn read(stream: &mut Stream<'_>, start: &mut Vec<u8>) -> io::Result<Opening> {
    for _ in 0..MAX_READS {
        if let Some(opening) = recognise(start) {
            return Ok(opening);
        }
        start.reserve(4096);
        if stream.read_buf(start).await? == 0 {
            return Ok(if start.is_empty() { Opening::Closed } else { Opening::Other });
        }
    }
    // Still undecided: leave it to the HTTP server, which refuses the stream if it is something else.
    Ok(Opening::Http)
}

/// Puts `start` back, so that it is read again before the rest of `stream`.
pub fn unread(start: Vec<u8>, stream: Stream<'_>) -> Stream<'_> {
    let (reader, writer) = tokio::io::split(stream);
    Box::new(tokio::io::join(Cursor::new(start).chain(reader), writer))
}

fn recognise(start: &[u8]) -> Option<Opening> {
    if start.first() == Some(&TLS_HANDSHAKE) {
        return Some(Opening::Tls);
    }
    // Empty lines may come before a request.
    let text = start.trim_ascii_start();
    let Some(end) = text.iter().position(u8::is_ascii_control) else {
        // The HTTP server refuses a line this long, and says why.
        return (start.len() > MAX_HEAD_BYTES).then_some(Opening::Http);
    };
    let is_request_line = text[..end].ends_with(b" HTTP/1.1") || text[..end].ends_with(b" HTTP/1.0");
    Some(if is_request_line { Opening::Http } else { Opening::Other })
}
