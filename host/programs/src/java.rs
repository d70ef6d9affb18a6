//! Points Java to the proxy and its certificate. It reads neither `HTTPS_PROXY` nor `SSL_CERT_FILE`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha1::{Digest, Sha1};

pub(crate) const OPTIONS_VARIABLE: &str = "JAVA_TOOL_OPTIONS";
/// Where Debian's Java looks by itself.
pub(crate) const TRUST_STORE: &str = "/etc/ssl/certs/java/cacerts";
/// That of every JDK's own store. It guards nothing, but tools expect it.
const PASSWORD: &str = "changeit";

/// `proxy` is a URL with no path.
pub(crate) fn options(proxy: &str) -> String {
    let (host, port) = proxy.trim_start_matches("http://").split_once(':').unwrap_or_default();
    let [http, https] =
        ["http", "https"].map(|scheme| format!("-D{scheme}.proxyHost={host} -D{scheme}.proxyPort={port}"));
    format!("{http} {https} -Djavax.net.ssl.trustStore={TRUST_STORE}")
}

/// A store in the JKS format, which every Java reads, that trusts the one certificate in `pem`.
pub(crate) fn trust_store(pem: &str) -> Vec<u8> {
    const MAGIC_AND_VERSION: [u32; 2] = [0xfeed_feed, 2];
    const TRUSTED_CERTIFICATE: u32 = 2;
    /// The format puts these words between the password and the content, for its checksum.
    const SALT: &[u8] = b"Mighty Aphrodite";

    let encoded: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
    let certificate = STANDARD.decode(encoded).unwrap_or_default();
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let (entry_count, created) = (1, 0u64);

    let mut store = Vec::new();
    store.extend(MAGIC_AND_VERSION.into_iter().chain([entry_count, TRUSTED_CERTIFICATE]).flat_map(u32::to_be_bytes));
    store.extend(text("creel"));
    store.extend(created.to_be_bytes());
    store.extend(text("X.509"));
    store.extend((certificate.len() as u32).to_be_bytes());
    store.extend(certificate);
    let password: Vec<u8> = PASSWORD.encode_utf16().flat_map(u16::to_be_bytes).collect();
    store.extend(Sha1::digest([&password, SALT, &store].concat()));
    store
}
