//! The certificate authority that one compartment trusts. Its key exists only in this process's memory.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::server::NoServerSessionStorage;
use url::Host;

/// The cache is bounded, because a program can ask for any number of hosts.
const MAX_CACHED_HOSTS: usize = 256;
const MAX_NAME_BYTES: usize = 253;

pub struct Certificates {
    issuer: Issuer<'static, KeyPair>,
    pem: String,
    by_host: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Certificates {
    pub fn new() -> io::Result<Self> {
        let mut params = params("creel sandbox authority", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let pem = pem(params.self_signed(&key).map_err(io::Error::other)?.der());
        Ok(Self { issuer: Issuer::new(params, key), pem, by_host: Mutex::default() })
    }

    /// The authority's certificate.
    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// The TLS settings for answering as `host`, which is spelt as in a URL.
    pub fn for_host(&self, host: &str) -> io::Result<Arc<ServerConfig>> {
        let name = match Host::parse(host).map_err(io::Error::other)? {
            Host::Domain(name) => name.trim_end_matches('.').to_string(),
            Host::Ipv4(address) => address.to_string(),
            Host::Ipv6(address) => address.to_string(),
        };
        if name.len() > MAX_NAME_BYTES {
            return Err(io::Error::other(format!("a host's name may have at most {MAX_NAME_BYTES} bytes")));
        }
        if let Some(config) = self.by_host.lock().get(&name) {
            return Ok(config.clone());
        }
        let config = Arc::new(self.issue(&name)?);
        let mut by_host = self.by_host.lock();
        if by_host.len() >= MAX_CACHED_HOSTS {
            by_host.clear();
        }
        by_host.insert(name, config.clone());
        Ok(config)
    }

    fn issue(&self, name: &str) -> io::Result<ServerConfig> {
        let mut params = params("creel sandbox proxy", vec![name.into()])?;
        // Strict verifiers, such as Python's since 3.13, want both key identifiers. rcgen writes the subject's only
        // together with basic constraints.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // The serial number is derived from the key, so each certificate needs a key of its own.
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let certificate = params.signed_by(&key, &self.issuer).map_err(io::Error::other)?;
        let mut config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())
            .map_err(io::Error::other)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        // Resuming a session saves little on loopback, and would keep state for each host.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

fn params(common_name: &str, hosts: Vec<String>) -> io::Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts).map_err(io::Error::other)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    let year = i32::from(jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).year());
    params.not_before = rcgen::date_time_ymd(year - 1, 1, 1);
    params.not_after = rcgen::date_time_ymd(year + 10, 1, 1);
    Ok(params)
}

fn pem(der: &[u8]) -> String {
    // 48 bytes make a line of 64 characters.
    let lines: Vec<String> = der.chunks(48).map(|line| STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn certificates_are_reused_and_only_so_many_are_kept() {
        let certificates = Certificates::new().unwrap();
        let first = certificates.for_host("a.test").unwrap();
        assert!(Arc::ptr_eq(&first, &certificates.for_host("A.test.").unwrap()));
        for number in 0..MAX_CACHED_HOSTS {
            certificates.for_host(&format!("host{number}.test")).unwrap();
        }
        assert!(certificates.by_host.lock().len() <= MAX_CACHED_HOSTS);
        assert!(certificates.for_host(&"a".repeat(MAX_NAME_BYTES + 1)).is_err());
    }
}
