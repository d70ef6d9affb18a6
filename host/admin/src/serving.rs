//! What a gateway keeps in the home: the lock that makes it the only one, and its bearer token.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::OnceLock;

use creel_core::Home;
use creel_core::config::Config;
use creel_runtime::Error;

/// While it is held, no other gateway can start in the home.
pub struct GatewayLock {
    _file: File,
}

impl GatewayLock {
    pub fn take(home: &Home) -> Result<Self, Error> {
        match File::create(home.owners().join("serve.lock")) {
            Ok(file) if file.try_lock().is_ok() => Ok(Self { _file: file }),
            _ => Err(Error::Failed(format!(
                "another `creel serve` is using {}; stop it, or set CREEL_HOME",
                home.root().display()
            ))),
        }
    }
}

/// The config's token, or else one that is made at the first start and kept in the home.
#[derive(Default)]
pub struct GatewayToken {
    from_home: OnceLock<String>,
}

impl GatewayToken {
    pub fn get(&self, config: &Config) -> Result<String, Error> {
        if let Some(token) = config.gateway.auth.reveal().map_err(Error::Config)? {
            return Ok(token);
        }
        if let Some(token) = self.from_home.get() {
            return Ok(token.clone());
        }
        let file = config.home.gateway_token();
        let token =
            read_or_make(&file).map_err(|error| Error::Failed(format!("cannot use {}: {error}", file.display())))?;
        Ok(self.from_home.get_or_init(|| token).clone())
    }
}

fn read_or_make(path: &Path) -> std::io::Result<String> {
    let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
    file.lock()?;
    let kept = std::io::read_to_string(&file)?;
    if !kept.trim().is_empty() {
        return Ok(kept.trim().into());
    }
    let token = format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
    writeln!(file, "{token}")?;
    Ok(token)
}
