//! Where the database is, and how it is reached. No message here quotes the URL, which may hold a password.

use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// The host and the database, for messages.
    pub name: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let invalid = |why: &str| Error::Database(format!("its URL cannot be used: {why}"));
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        // The client knows neither of these as libpq does.
        let (mut mode, mut authority, mut others) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", file)) => {
                    authority = Some(percent_encoding::percent_decode_str(file).decode_utf8_lossy())
                }
                _ => others.push(pair),
            }
        }
        let form = "write postgres://USER:PASSWORD@HOST/DATABASE?OPTION=VALUE, with options that the manual lists, and \
                    with %40 for an @ in the password, %2F for a / and %3F for a ?";
        let has_scheme = place.starts_with("postgres://") || place.starts_with("postgresql://");
        let mut config: Config = format!("{place}?{}", others.join("&")).parse().map_err(|_| invalid(form))?;
        // With another @, the rest of the password would be taken for the host, and be shown.
        if !has_scheme || place.matches('@').count() > 1 || query.contains('@') || config.get_hosts().is_empty() {
            return Err(invalid(form));
        }
        let uses_tls = match mode {
            None => {
                authority.is_some() || !config.get_hosts().iter().all(is_local) || !config.get_hostaddrs().is_empty()
            }
            Some("disable") if authority.is_none() => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(_) => return Err(invalid("sslmode must be verify-full, or disable with no sslrootcert")),
        };
        config.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable });
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if config.get_application_name().is_none() {
            config.application_name("creel");
        }
        if config.get_hosts().len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        let mut roots = rustls::RootCertStore::empty();
        match authority.as_deref() {
            _ if !uses_tls => {}
            None | Some("system") => {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            }
            Some(file) => {
                let certificates = CertificateDer::pem_file_iter(file).into_iter().flatten().flatten();
                if roots.add_parsable_certificates(certificates).0 == 0 {
                    return Err(invalid(&format!(
                        "sslrootcert must name a PEM file with a certificate, and {file} is none"
                    )));
                }
            }
        }
        let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().map_err(|error| invalid(&error.to_string()))?;
        let tls = MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth());
        let hosts: Vec<String> = config.get_hosts().iter().map(host_name).collect();
        let name = format!("{}/{}", hosts.join(","), config.get_dbname().unwrap_or_default());
        Ok(Self { config, tls, name })
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback()),
    }
}

fn host_name(host: &Host) -> String {
    match host {
        Host::Unix(folder) => folder.display().to_string(),
        Host::Tcp(name) => name.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached_without_tls_unless_the_url_says_so() {
        for (url, mode) in [
            ("postgres://a@127.0.0.1/b", SslMode::Disable),
            ("postgresql://a@%2Frun%2Fpostgresql/b", SslMode::Disable),
            ("postgres://a@db.example/b", SslMode::Require),
            ("postgres://a@localhost,db.example/b", SslMode::Require),
            ("postgres://a@localhost/b?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://a@localhost/b?sslmode=require", SslMode::Require),
            ("postgres://a@db.example/b?sslmode=disable&application_name=x", SslMode::Disable),
        ] {
            assert_eq!(Address::parse(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn a_url_that_cannot_be_used_is_refused_and_not_quoted() {
        for url in [
            "host=a password=hunter",
            "mysql://a:hunter@b/c",
            "postgres://a:x@hunter@b/c",
            "postgres://b/c?user=a&password=x@hunter",
            "postgres://a:x/hunter@b/c?hunter=1",
            "postgres://a:x?hunter@b/c",
            "postgres://a:hunter@b/c?sslmode=prefer",
            "postgres://a:hunter@b/c?sslrootcert=/nowhere",
        ] {
            let error = Address::parse(url).map(|address| address.name).unwrap_err().to_string();
            assert!(!error.contains("hunter"), "{error}");
        }
    }
}
