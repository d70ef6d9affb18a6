//! TLS for the tests' servers, under one certificate authority that lasts for the run.

use std::net::TcpStream;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Test authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

/// The authority's certificate. creel trusts it if `SSL_CERT_FILE` names a file that holds it.
pub fn authority_pem() -> String {
    pem("CERTIFICATE", AUTHORITY.der())
}

/// A certificate for `name`, and its key, for a server of another program's.
pub fn identity_pem(name: &str) -> [String; 2] {
    let (certificate, key) = issue(name);
    [pem("CERTIFICATE", certificate.der()), pem("PRIVATE KEY", &key.serialize_der())]
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<String> = der.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

fn issue(name: &str) -> (Certificate, KeyPair) {
    let key = KeyPair::generate().unwrap();
    (CertificateParams::new([name.to_string()]).unwrap().signed_by(&key, &AUTHORITY).unwrap(), key)
}

pub(super) fn identity(name: &str) -> Arc<ServerConfig> {
    let (certificate, key) = issue(name);
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    Arc::new(config.unwrap())
}

pub(super) fn accept(
    identity: Arc<ServerConfig>,
    stream: TcpStream,
    talk: impl FnOnce(&mut StreamOwned<ServerConnection, TcpStream>),
) {
    let mut stream = StreamOwned::new(ServerConnection::new(identity).unwrap(), stream);
    talk(&mut stream);
    // A body ends with its connection, and without this notice a client would take it as cut off.
    stream.conn.send_close_notify();
    let _ = std::io::Write::flush(&mut stream);
}
