//! Keeps a panic or a damaged row from reaching beyond the session that met it.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use creel_store::{Error, Result, SessionId};
use futures::FutureExt;

use crate::{Event, Host};

impl Host {
    /// Runs one step of a session's driver. If it panics or meets a damaged row, the session's turn fails with that
    /// cause. Returns whether to look for more work.
    pub(super) async fn contain(
        self: &Arc<Self>,
        session: SessionId,
        step: impl Future<Output = Result<bool>>,
    ) -> Result<bool> {
        let cause = match AssertUnwindSafe(step).catch_unwind().await {
            Ok(Err(damage @ Error::Damaged(_))) => {
                format!("{damage}. If the next message fails too, start afresh with /new or `creel sessions archive`")
            }
            Ok(result) => return result,
            Err(panic) => format!("creel met a bug of its own: {}", message_of(&*panic)),
        };
        self.scheduler.set_turn(session, None);
        let cause = self.mask.masked(cause);
        // Should this panic as well, the driver must live to try again.
        let failed = std::panic::catch_unwind(AssertUnwindSafe(|| self.fail(session, cause)));
        failed.unwrap_or_else(|panic| {
            Err(Error::Io(self.config.home.store(), std::io::Error::other(message_of(&*panic))))
        })?;
        Ok(true)
    }

    fn fail(self: &Arc<Self>, session: SessionId, cause: String) -> Result {
        let key = self.write(|tx| {
            tx.fail(session, &cause)?;
            Ok::<_, Error>(tx.session(session)?.key)
        })?;
        tracing::error!("{key} failed: {cause}");
        self.emit(|| Event::Reply { session_key: key.to_string(), text: String::new(), error: Some(cause) });
        Ok(())
    }
}

fn message_of(panic: &(dyn Any + Send)) -> &str {
    match panic.downcast_ref::<String>() {
        Some(message) => message,
        None => panic.downcast_ref::<&str>().copied().unwrap_or("a panic"),
    }
}

#[cfg(test)]
mod tests {
    use crate::{Options, Request, Runtime, Status};

    /// On one thread, the session's own driver does not run until the test waits.
    #[tokio::test]
    async fn a_panic_fails_its_turn_and_the_session_takes_the_next_message() {
        let home = tempfile::tempdir().unwrap();
        let config =
            "{ models: { providers: { p: { baseUrl: 'http://127.0.0.1:1', apiKey: '${CREEL_UNSET_KEY}' } } } }";
        std::fs::write(home.path().join("creel.json5"), config).unwrap();
        let runtime = Runtime::open(Options::default().home(home.path())).unwrap();
        let (host, request) = (runtime.host(), Request::new("hello").model("p/m"));
        let ticket = runtime.submit(request.clone()).unwrap();
        let session = host.find_session("main").unwrap().id;
        let step = async {
            host.write(|tx| tx.begin_turn(session, 60_000))?;
            host.write(|_| panic!("index {} is out of range", session.0))
        };
        assert!(host.contain(session, step).await.unwrap());

        let failed = runtime.wait(&ticket).await.unwrap();
        assert_eq!(failed.status, Status::Failed);
        assert_eq!(failed.error.unwrap(), "creel met a bug of its own: index 1 is out of range");
        let next = runtime.run(request).await.unwrap();
        assert!(next.error.unwrap().contains("CREEL_UNSET_KEY"), "the next turn gets as far as its model");
    }
}
