//! The patterns that grants are written in, parsed once so that matching cannot fail.

mod files;
mod net;
mod programs;
mod tools;

pub use files::FilePattern;
pub use net::NetRule;
pub use programs::ProgramRule;
pub use tools::{Profile, SESSION_TOOLS, ToolName, ToolPattern, ToolPolicy, wildcard};
