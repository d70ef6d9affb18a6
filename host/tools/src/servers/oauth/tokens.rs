//! Gives a call the access token of its server's login, and renews it.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use url::Url;

use super::login::{Login, NoToken};
use super::web::Web;
use crate::servers::definition::Endpoint;
use crate::servers::error::{ServerError, failed};
use crate::servers::opening::Visit;

const LOCK_FILE: &str = "login.lock";
const LOCK_RETRY: Duration = Duration::from_millis(20);

/// `None` if the server has no login.
pub(in crate::servers) async fn token(visit: &Visit<'_>) -> Result<Option<String>, ServerError> {
    let Some((folder, url)) = place_of_login(visit) else { return Ok(None) };
    let Some(login) = Login::read(&folder, url)? else { return Ok(None) };
    visit.permit.check_server_login(&visit.manifest.name)?;
    if login.is_due_for_renewal() {
        return renewed_token(visit, login.access_token()).await.map(Some);
    }
    Ok(Some(login.access_token().into()))
}

/// A token in place of `stale`. A refresh token may work only once, so one process at a time uses it.
pub(in crate::servers) async fn renewed_token(visit: &Visit<'_>, stale: &str) -> Result<String, ServerError> {
    let (folder, server) = place_of_login(visit).ok_or(ServerError::Unauthorized)?;
    let _lock = lock(&folder).await.map_err(|error| failed(format_args!("its login cannot be locked: {error}")))?;
    let login = Login::read(&folder, server)?.ok_or(ServerError::Unauthorized)?;
    if login.access_token() != stale {
        return Ok(login.access_token().into());
    }
    let web = Web { access: visit.access, plugin: &visit.manifest.name, server, footprint: visit.footprint };
    let renewed = login.renewed(&web).await.map_err(|why| match why {
        NoToken::Denied(cause) => {
            tracing::debug!("the login of {} was not renewed: {cause}", web.plugin);
            ServerError::Unauthorized
        }
        NoToken::Failed(error) => error,
    })?;
    renewed.save(&folder)?;
    Ok(renewed.access_token().into())
}

/// The plugin's folder and the server's address, unless it is local or is sent a secret of the config.
fn place_of_login<'a>(visit: &Visit<'a>) -> Option<(PathBuf, &'a Url)> {
    let Endpoint::Remote(remote) = &visit.server.endpoint else { return None };
    let folder = visit.access.setup.config.home.plugins().join(&visit.manifest.name);
    visit.manifest.needs.secrets.is_empty().then_some((folder, &remote.url))
}

async fn lock(folder: &Path) -> std::io::Result<File> {
    let file = File::create(folder.join(LOCK_FILE))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
