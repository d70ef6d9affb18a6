//! How the web tools name themselves to servers.

pub const USER_AGENT: &str = concat!("creel/", env!("CARGO_PKG_VERSION"));
