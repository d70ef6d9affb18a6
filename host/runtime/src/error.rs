/// Why something could not be done. The text names the cause and, where there is one, the fix.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config is invalid.
    #[error("{0}")]
    Config(String),
    /// The request is malformed.
    #[error("{0}")]
    Usage(String),
    /// The request names an agent, session or tool that does not exist.
    #[error("{0}")]
    Unknown(String),
    /// Too much is waiting already. The same request may succeed later.
    #[error("{0}")]
    Busy(String),
    /// The database is away, or this node of a cluster takes no work. The same request may succeed later, or elsewhere.
    #[error("{0}")]
    Unavailable(String),
    /// A merge, an undo or an answer changed nothing, because somebody else came first or work is under way.
    #[error("{0}")]
    Conflict(String),
    /// The work failed, for example because the store cannot be written.
    #[error("{0}")]
    Failed(String),
}

impl From<creel_core::config::ConfigError> for Error {
    fn from(error: creel_core::config::ConfigError) -> Self {
        Self::Config(error.to_string())
    }
}

impl From<creel_core::NameError> for Error {
    fn from(error: creel_core::NameError) -> Self {
        Self::Usage(error.to_string())
    }
}

impl From<creel_store::Error> for Error {
    fn from(error: creel_store::Error) -> Self {
        use creel_store::Error::{StandsBy, Unavailable};
        match error {
            Unavailable(_) | StandsBy(_) => Self::Unavailable(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<creel_grants::Refusal> for Error {
    fn from(refusal: creel_grants::Refusal) -> Self {
        Self::Failed(refusal.to_string())
    }
}

impl From<creel_tools::AuditError> for Error {
    fn from(error: creel_tools::AuditError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<creel_tools::install::InstallError> for Error {
    fn from(error: creel_tools::install::InstallError) -> Self {
        use creel_tools::install::InstallError::{NotInstalled, Settings};
        match error {
            Settings(_) => Self::Config(error.to_string()),
            NotInstalled { .. } => Self::Usage(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
