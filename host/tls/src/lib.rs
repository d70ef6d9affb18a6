//! Gives every TLS client its cryptography. rustls and reqwest panic if the process has no provider of it.
//!
//! This crate is internal.

/// Makes `ring` the process's provider, unless it has one. A program that embeds creel may install its own first.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in a tenth of aws-lc's time")]
pub fn install_provider() {
    // The only error is that a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The start of every HTTP client, in place of `reqwest::Client::builder`.
pub fn client_builder() -> reqwest::ClientBuilder {
    install_provider();
    reqwest::Client::builder()
}

#[cfg(test)]
mod tests {
    #[test]
    fn clients_build_in_a_process_that_installed_no_provider() {
        for _ in 0..2 {
            super::client_builder().tls_certs_only([]).build().unwrap();
        }
    }
}
