//! Where spans go, and one attempt to send some.

use std::io::Write;
use std::time::Duration;

use creel_core::text;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Certificate, Client, ClientBuilder, Identity, Response};
use url::Url;

use crate::otlp::ExportResponse;
use crate::variables::{self, Variable, Variables};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub(crate) struct Collector {
    pub url: Url,
    client: Client,
    is_compressed: bool,
}

/// Why spans did not arrive.
pub(crate) struct Failure {
    pub cause: String,
    /// How long the collector asks to be left alone. `None` if it is of no use to try again.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn lasting(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), retry_after: None }
    }
}

impl Collector {
    pub fn named_by(variables: &Variables<'_>) -> variables::Result<Self> {
        if let Some(protocol) = variables.of_exporter("PROTOCOL")
            && !protocol.value.eq_ignore_ascii_case("http/protobuf")
        {
            return Err(protocol.error("must be http/protobuf, which a collector usually takes on port 4318"));
        }
        let default = || Variable { name: "OTEL_EXPORTER_OTLP_ENDPOINT".into(), value: DEFAULT_ENDPOINT.into() };
        let endpoint = variables.of_exporter("ENDPOINT").unwrap_or_else(default);
        let url = url_of(&endpoint)?;
        let timeout = variables.of_exporter("TIMEOUT").map_or(Ok(Duration::from_secs(10)), |set| set.timeout())?;
        // A redirect would carry the headers to a host that nobody named.
        let mut builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(timeout)
            .user_agent(concat!("creel/", env!("CARGO_PKG_VERSION")))
            .default_headers(variables.of_exporter("HEADERS").map_or(Ok(HeaderMap::new()), headers)?);
        if url.scheme() == "http" {
            // Certificates take milliseconds to load, and a machine may have none.
            builder = builder.tls_certs_only([]);
        }
        if matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            builder = builder.no_proxy();
        }
        let client = with_certificates(builder, variables)?.build();
        let compression = variables.of_exporter("COMPRESSION");
        Ok(Self {
            url,
            client: client.map_err(|error| endpoint.error(format!("cannot be used: {}", text::causes(&error))))?,
            is_compressed: compression.map_or(Ok(false), |set| set.choice(&[("gzip", true), ("none", false)]))?,
        })
    }

    /// `message` is an encoded `ExportRequest`.
    pub async fn send(&self, message: &[u8]) -> Result<(), Failure> {
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/x-protobuf");
        let request = if self.is_compressed {
            let body = gzip(message).map_err(|error| Failure::lasting(error.to_string()))?;
            request.header(CONTENT_ENCODING, "gzip").body(body)
        } else {
            request.body(message.to_vec())
        };
        let unanswered = |error: reqwest::Error| Failure {
            // The URL may hold a key.
            cause: text::causes(&error.without_url()),
            retry_after: Some(Duration::ZERO),
        };
        judge(request.send().await.map_err(unanswered)?).await
    }
}

fn url_of(endpoint: &Variable) -> variables::Result<Url> {
    let url = Url::parse(&endpoint.value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| endpoint.error(format!("must be a URL such as {DEFAULT_ENDPOINT}")))?;
    if !endpoint.name.contains("_TRACES_") {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

fn headers(list: Variable) -> variables::Result<HeaderMap> {
    let header = |(name, value): (String, String)| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    };
    let headers = list.pairs()?.into_iter().map(header).collect::<Option<_>>();
    headers.ok_or_else(|| list.error("must hold only what an HTTP header may"))
}

fn with_certificates(mut builder: ClientBuilder, variables: &Variables<'_>) -> variables::Result<ClientBuilder> {
    if let Some(trusted) = variables.of_exporter("CERTIFICATE") {
        let certificates = Certificate::from_pem_bundle(&trusted.file()?).ok().filter(|found| !found.is_empty());
        builder = builder.tls_certs_only(certificates.ok_or_else(|| trusted.error("must name a certificate in PEM"))?);
    }
    match (variables.of_exporter("CLIENT_KEY"), variables.of_exporter("CLIENT_CERTIFICATE")) {
        (None, None) => Ok(builder),
        (Some(key), Some(certificate)) => {
            let identity = Identity::from_pem(&[key.file()?, certificate.file()?].join(&b'\n'));
            Ok(builder.identity(identity.map_err(|_| key.error("and its certificate must name files in PEM"))?))
        }
        (Some(half), None) | (None, Some(half)) => Err(half.error("needs both a client key and a client certificate")),
    }
}

fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}

async fn judge(mut response: Response) -> Result<(), Failure> {
    let status = response.status();
    if !status.is_success() {
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let is_passing = matches!(status.as_u16(), 429 | 502 | 503 | 504);
        let retry_after = is_passing.then(|| Duration::from_secs(seconds.unwrap_or(0).into()));
        return Err(Failure { cause: format!("it answered {status}"), retry_after });
    }
    let mut body = Vec::new();
    while body.len() < MAX_ANSWER_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    match ExportResponse::decode(&body[..]).ok().and_then(|answer| answer.partial_success) {
        Some(partial) if partial.rejected_spans > 0 => {
            let reason = text::shorten(&partial.error_message, 200);
            Err(Failure::lasting(format!("it rejected {}: {}", partial.rejected_spans, text::one_line(&reason))))
        }
        _ => Ok(()),
    }
}
