//! The patterns that grants are written in, parsed once so that matching cannot fail.

mod files;
mod net;
mod programs;
mod tools;

pub use files::FilePattern;
pub use net::{METHODS, NetRule};
pub use programs::ProgramRule;
pub use tools::{Profile, REQUEST_ACCESS, SESSION_TOOLS, TOOLS_SEARCH, ToolName, ToolPattern, ToolPolicy, wildcard};
