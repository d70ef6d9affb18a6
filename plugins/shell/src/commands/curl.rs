//! `curl`, with the flags that scripts commonly use, over the host's checked HTTP.

use bstr::ByteSlice;
use creel_sdk::http::{self, Response};

use super::call::{Call, Command, command};
use crate::system::error::{Bytes, Error, Result, utf8};
use crate::text::escapes::{Dialect, decode};

pub const COMMANDS: &[Command] = &[command!(
    "curl",
    curl,
    "A|user-agent= d|data= f|fail H|header= i|include I|head L|location o|output= s|silent S|show-error w|write-out= \
     X|request= data-binary= data-raw= json=",
    2
)];

const BODY_FLAGS: [&str; 4] = ["d", "data-raw", "data-binary", "json"];

async fn curl(call: &mut Call<'_>) -> Result {
    let [url] = call.exact_names().map_err(|_| "give one URL")?;
    // Each step has curl's own exit code for its failure.
    let failed = |code: i32, error: Error| match error {
        Error::Failed(why) => {
            if !call.has("s") || call.has("S") {
                call.warn(format_args!("({code}) {why}"));
            }
            call.exit(code)
        }
        other => Err(other),
    };
    let response = match body(call).await.map(|body| send(call, &url, body)) {
        Err(error) => return failed(26, error),
        Ok(Err(error)) => {
            // The host explains only what it refused.
            call.attempt::<()>(Err(error));
            return call.exit(7);
        }
        Ok(Ok(response)) => response,
    };
    let summary = write_out(call, &response)?;
    if call.has("f") && response.status >= 400 {
        failed(22, format!("The requested URL returned error: {}", response.status).into())?;
    } else if let Err(error) = save(call, &response) {
        return failed(23, error);
    }
    call.out.put(&summary);
    Ok(())
}

async fn body(call: &Call<'_>) -> Result<Option<Bytes>> {
    let mut pieces = Vec::new();
    for (flag, value) in call.flags.iter().filter(|(flag, _)| BODY_FLAGS.contains(flag)) {
        let Some(name) = value.strip_prefix(b"@").filter(|_| *flag != "data-raw") else {
            pieces.push(value.clone());
            continue;
        };
        let mut piece = call.open(utf8(name)?)?.all().await?;
        piece.retain(|byte| *flag != "d" || !matches!(byte, b'\r' | b'\n'));
        pieces.push(piece);
    }
    Ok((!pieces.is_empty()).then(|| pieces.join(&b'&')))
}

fn send(call: &Call<'_>, url: &str, body: Option<Bytes>) -> Result<Response> {
    let implied = match (call.has("I"), &body) {
        (true, _) => "HEAD",
        (_, Some(_)) => "POST",
        _ => "GET",
    };
    let mut headers = Vec::new();
    for header in call.values("H") {
        let (name, value) = utf8(header)?.split_once(':').ok_or("a header must look like `Name: value`")?;
        headers.push((name, value.trim()));
    }
    let kind = if call.has("json") { "application/json" } else { "application/x-www-form-urlencoded" };
    let defaults = [
        Some(("user-agent", call.text("A")?.unwrap_or("curl"))),
        body.as_ref().map(|_| ("content-type", kind)),
        call.has("json").then_some(("accept", kind)),
    ];
    for default in defaults.into_iter().flatten() {
        headers.extend(Some(default).filter(|_| !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case(default.0))));
    }
    let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
    let request = http::request(call.text("X")?.unwrap_or(implied), url).body(body.unwrap_or_default());
    let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    Ok(request.redirects(if call.has("L") { 10 } else { 0 }).send().map_err(|error| format!("(7) {error}"))?)
}

fn save(call: &Call<'_>, response: &Response) -> Result {
    let output = call.text("o")?.filter(|name| *name != "-").map_or(Ok(call.out.clone()), |name| call.create(name))?;
    if call.has("i") || call.has("I") {
        let headers: String = response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        output.print(format_args!("HTTP/1.1 {}\r\n{headers}\r\n", response.status));
    }
    output.put(&response.body);
    output.flush()
}

fn write_out(call: &Call<'_>, response: &Response) -> Result<Bytes> {
    let (format, _) = decode(call.value("w").unwrap_or_default(), Dialect::C);
    let (mut rest, mut text) = (&format[..], Vec::new());
    while let Some((before, (name, after))) =
        rest.split_once_str("%{").and_then(|(before, after)| Some((before, after.split_once_str("}")?)))
    {
        let value = match name {
            b"http_code" | b"response_code" => response.status.to_string(),
            b"url_effective" => response.url.clone(),
            b"content_type" => response.header("content-type").unwrap_or_default().into(),
            b"size_download" => response.body.len().to_string(),
            _ => return Err("-w knows http_code, url_effective, content_type and size_download".into()),
        };
        text.extend(before.iter().chain(value.as_bytes()));
        rest = after;
    }
    Ok([&text, rest].concat())
}
