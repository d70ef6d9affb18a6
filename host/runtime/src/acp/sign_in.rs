//! ACP's `authenticate`. The agent finds its credentials itself; the client only picks one of the ways it offers.

use std::time::Duration;

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{AuthMethod, AuthenticateRequest};
use agent_client_protocol::{Agent, Error, ErrorCode, Result};
use creel_core::text;

/// A method that takes longer is waiting for a person, such as at a browser, and a subagent has none.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct SignIn<'a> {
    agent: &'a ConnectionTo<Agent>,
    /// The agent's name in the config.
    name: &'a str,
    /// The ids of the methods that `authenticate` takes.
    offered: Vec<String>,
    used: Option<String>,
}

impl<'a> SignIn<'a> {
    pub fn new(agent: &'a ConnectionTo<Agent>, name: &'a str, methods: Vec<AuthMethod>) -> Self {
        // The protocol forbids passing a terminal method to `authenticate`.
        let usable = methods.iter().filter(|method| matches!(method, AuthMethod::Agent(_)));
        Self { agent, name, offered: usable.map(|method| method.id().to_string()).collect(), used: None }
    }

    pub async fn with(&mut self, method: &str) -> Result<()> {
        if !self.offered.iter().any(|offered| offered == method) {
            return Err(self.failure(&format!("it does not offer to sign in with {method:?}"), None));
        }
        let answer = self.agent.send_request(AuthenticateRequest::new(method.to_string())).block_task();
        match tokio::time::timeout(PATIENCE, answer).await {
            Ok(Ok(_)) => {
                self.used = Some(method.into());
                Ok(())
            }
            Ok(Err(error)) => Err(self.failure(&format!("signing in with {method:?} failed"), Some(error))),
            Err(_) => {
                Err(self.failure(&format!("signing in with {method:?} took over {} s", PATIENCE.as_secs()), None))
            }
        }
    }

    /// Sends a request. If the agent wants a sign-in first and offers just one way, signs in and sends it again.
    /// The outer error is a failure to sign in, and the inner one any other refusal.
    pub async fn if_asked<T, F: Future<Output = Result<T>>>(&mut self, send: impl Fn() -> F) -> Result<Result<T>> {
        let mut answer = send().await;
        // Among several ways the operator chooses, since they may bill different accounts.
        if answer.as_ref().is_err_and(wants_sign_in)
            && self.used.is_none()
            && let [only] = &self.offered[..]
        {
            self.with(&only.clone()).await?;
            answer = send().await;
        }
        match answer {
            Err(error) if wants_sign_in(&error) => Err(self.explain(error)),
            answer => Ok(answer),
        }
    }

    /// Adds the fix to a demand to sign in. Any other error stays as it is.
    pub fn explain(&self, error: Error) -> Error {
        if !wants_sign_in(&error) {
            return error;
        }
        match &self.used {
            Some(method) => self.failure(&format!("it still wants a sign-in after {method:?}"), Some(error)),
            None => self.failure("it wants a sign-in", Some(error)),
        }
    }

    /// The agent's own words come last, where a long message is cut.
    fn failure(&self, cause: &str, said: Option<Error>) -> Error {
        let key = format!("acp.agents.{}", self.name);
        let mut message = format!("{cause}. Sign in by running it yourself, or put its key in {key}.env");
        if !self.offered.is_empty() {
            message += &format!("; {key}.authMethod may be one of: {}", text::listed(&self.offered));
        }
        if let Some(said) = said {
            message += &format!(". It said: {said}");
        }
        Error::new(ErrorCode::AUTH_REQUIRED, text::one_line(&message))
    }
}

/// The code is also JSON-RPC's first for any server error, so the agent's own words are always kept.
fn wants_sign_in(error: &Error) -> bool {
    error.code == ErrorCode::AUTH_REQUIRED
}
