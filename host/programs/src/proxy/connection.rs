//! Serves one connection from a program: plain HTTP requests, or a `CONNECT` tunnel with HTTP or HTTPS inside.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use creel_core::text;
use futures::FutureExt;
use http::uri::{Authority, Scheme};
use http::{Method, Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::net::sockopt::set_socket_linger;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::certificates::Certificates;
use super::client::Client;
use super::forward::{self, Answer, Origin};
use super::opening::{self, MAX_HEAD_BYTES, Opening, Stream};

const MAX_HEADERS: usize = 200;
const NOT_HTTP: &str = "programs can reach the network only by HTTP/1.1 and HTTPS, and this is neither";
/// How long unread input is discarded before a close. Closing a socket that has unread bytes resets it, and a client
/// that is still sending would miss its refusal.
const TIME_TO_DRAIN: Duration = Duration::from_secs(2);

pub struct Connection {
    pub client: Client,
    pub certificates: Arc<Certificates>,
    pub handshake: Duration,
    pub idle: Duration,
}

/// A connection after its `CONNECT` has been accepted.
struct Tunnel<'a> {
    target: Authority,
    stream: Stream<'a>,
}

impl Connection {
    pub async fn serve(&self, mut socket: TcpStream) {
        let _ = socket.set_nodelay(true);
        // Reset the connection unless it ends in order: an HTTP/1.0 client takes a plain close for the end of the body.
        let _ = set_socket_linger(&socket, Some(Duration::ZERO));
        if self.serve_stream(Box::new(&mut socket)).await.is_ok() {
            let _ = set_socket_linger(&socket, None);
            let _ = socket.shutdown().await;
            let _ = timeout(TIME_TO_DRAIN, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
        }
    }

    async fn serve_stream(&self, stream: Stream<'_>) -> io::Result<()> {
        let Some(Tunnel { target, mut stream }) = self.serve_if_http(stream, None).await? else { return Ok(()) };
        let mut start = Vec::new();
        // A client that says nothing waits for a server to speak first, which is not HTTP.
        let opening = timeout(self.handshake, opening::read(&mut stream, &mut start)).await;
        let opening = opening.unwrap_or(Ok(Opening::Other))?;
        let stream = opening::unread(start, stream);
        let (scheme, stream) = match opening {
            Opening::Tls => (Scheme::HTTPS, self.end_tls(stream, &target).await?),
            Opening::Http => (Scheme::HTTP, stream),
            Opening::Other => return self.refuse_protocol(stream, Some(&target)).await,
            Opening::Closed => return Ok(()),
        };
        self.serve_if_http(stream, Some(&Origin { scheme, authority: target })).await.map(drop)
    }

    async fn end_tls<'a>(&self, stream: Stream<'a>, target: &Authority) -> io::Result<Stream<'a>> {
        let note = |error: &io::Error| {
            self.client.footprint.note(format!(
                "TLS with creel's proxy failed for {}: {error}. A program must trust the certificate in $SSL_CERT_FILE",
                text::shorten(target.as_str(), 400)
            ));
        };
        let config = self.certificates.for_host(target.host()).inspect_err(|error| {
            forward::refuse(&self.client, tried(Some(target)), format!("it is not a valid host: {error}"));
        })?;
        match timeout(self.handshake, TlsAcceptor::from(config).accept(stream)).await? {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => {
                match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                    Some(rustls::Error::NoApplicationProtocol) => {
                        forward::refuse(&self.client, tried(Some(target)), NOT_HTTP);
                    }
                    Some(_) => note(&error),
                    // The client went away.
                    None => {}
                }
                Err(error)
            }
        }
    }

    /// `origin` is where the tunnel leads, if `stream` is in one.
    async fn serve_if_http<'a>(
        &self,
        mut stream: Stream<'a>,
        origin: Option<&Origin>,
    ) -> io::Result<Option<Tunnel<'a>>> {
        let mut start = Vec::new();
        // Clients open spare connections, so one that stays silent is closed without a refusal.
        match timeout(self.idle, opening::read(&mut stream, &mut start)).await.unwrap_or(Ok(Opening::Closed))? {
            Opening::Http => self.serve_http(opening::unread(start, stream), origin).await,
            Opening::Closed => Ok(None),
            Opening::Tls | Opening::Other => {
                self.refuse_protocol(stream, origin.map(|origin| &origin.authority)).await.map(|()| None)
            }
        }
    }

    async fn serve_http<'a>(&self, stream: Stream<'a>, origin: Option<&Origin>) -> io::Result<Option<Tunnel<'a>>> {
        let target = Arc::new(OnceLock::new());
        let service = service_fn({
            let (client, origin, target) = (self.client.clone(), origin.cloned(), target.clone());
            move |request| answer(client.clone(), origin.clone(), target.clone(), request).boxed()
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.idle)
            .max_header_size(MAX_HEAD_BYTES)
            .max_headers(MAX_HEADERS)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(stream), service);
        match (&mut connection).await {
            Ok(()) => {}
            Err(error) if error.is_timeout() => return Ok(None),
            // hyper has already sent an error status, so only the refusal is left to record.
            Err(error) if error.is_parse() => {
                let reason = format!(
                    "it is not HTTP/1.1 with at most {MAX_HEADERS} headers in {} KiB: {error}",
                    MAX_HEAD_BYTES >> 10
                );
                forward::refuse(&self.client, tried(origin.map(|origin| &origin.authority)), reason);
                return Ok(None);
            }
            Err(error) => return Err(io::Error::other(error)),
        }
        let Some(target) = target.get().cloned() else { return Ok(None) };
        let http1::Parts { io, read_buf, .. } = connection.into_parts();
        Ok(Some(Tunnel { target, stream: opening::unread(read_buf.into(), io.into_inner()) }))
    }

    /// Refuses a client that does not speak HTTP. The reason is still sent as HTTP, since its protocol is unknown.
    async fn refuse_protocol(&self, mut stream: Stream<'_>, target: Option<&Authority>) -> io::Result<()> {
        let words = format!("{}\n", forward::refuse(&self.client, tried(target), NOT_HTTP));
        let head = "HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-type: text/plain; charset=utf-8";
        stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{words}", words.len()).as_bytes()).await?;
        stream.shutdown().await
    }
}

/// A `CONNECT` is accepted without a verdict and dials nothing, because each request in its tunnel is judged.
async fn answer(
    client: Client,
    origin: Option<Origin>,
    target: Arc<OnceLock<Authority>>,
    request: Request<Incoming>,
) -> Result<Response<Answer>, Infallible> {
    if request.method() == Method::CONNECT
        && origin.is_none()
        && let Some(authority) = request.uri().authority()
    {
        target.get_or_init(|| authority.clone());
        return Ok(Response::default());
    }
    Ok(forward::forward(&client, origin.as_ref(), request).await)
}

fn tried(target: Option<&Authority>) -> String {
    target.map_or_else(|| "connect to the proxy".into(), |target| format!("connect to {target}"))
}
