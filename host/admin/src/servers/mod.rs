//! Installing MCP servers, and logging in to them. The command line asks the questions.

mod code;
mod file;
mod installer;
mod offers;
mod package;
mod terms;

pub use creel_tools::servers::{
    Code, Endpoint, Local, PendingLogin, Proposal, Remote, Server, ServerError, ServerOffer, ToolChange, Trial, changes,
};
pub use installer::Installer;
pub use offers::{ServerSource, offers};
pub use terms::ServerTerms;
