//! What a gateway keeps in the home: the lock that makes it the only one, and its bearer token.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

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

/// The config's token, or else the one in the home, which is made at the first start.
#[derive(Default)]
pub struct GatewayToken {
    /// What the file held when it was last read.
    from_home: Mutex<Option<String>>,
}

impl GatewayToken {
    /// A new token in the file holds at once. A file that is empty or gone, as while it is replaced, changes nothing.
    pub fn get(&self, config: &Config) -> Result<String, Error> {
        if let Some(token) = config.gateway.auth.reveal().map_err(Error::Config)? {
            return Ok(token);
        }
        let file = config.home.gateway_token();
        let mut known = self.from_home.lock().unwrap_or_else(PoisonError::into_inner);
        let token = match (known.take(), std::fs::read_to_string(&file)) {
            (Some(_), Ok(text)) if !text.trim().is_empty() => text.trim().into(),
            (Some(token), _) => token,
            (None, _) => {
                read_or_make(&file).map_err(|error| Error::Failed(format!("cannot use {}: {error}", file.display())))?
            }
        };
        Ok(known.insert(token).clone())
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
