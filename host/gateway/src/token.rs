//! The bearer token: the config's, or else one that is made at the first start and kept in the home.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use creel_runtime::Error;

use crate::State;

impl State {
    pub(crate) fn token(&self) -> Result<String, Error> {
        let config = self.admin.config();
        match (config.gateway.auth.reveal().map_err(Error::Config)?, self.kept_token.get()) {
            (Some(token), _) => Ok(token),
            (None, Some(kept)) => Ok(kept.clone()),
            (None, None) => {
                let file = config.home.gateway_token();
                let token = read_or_make(&file)
                    .map_err(|error| Error::Failed(format!("cannot use {}: {error}", file.display())))?;
                Ok(self.kept_token.get_or_init(|| token).clone())
            }
        }
    }
}

fn read_or_make(path: &Path) -> std::io::Result<String> {
    let mut file = std::fs::File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
    file.lock()?;
    let kept = std::io::read_to_string(&file)?;
    if !kept.trim().is_empty() {
        return Ok(kept.trim().into());
    }
    let token = format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
    writeln!(file, "{token}").map(|()| token)
}
