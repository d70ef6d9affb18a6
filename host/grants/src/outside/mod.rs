//! Outside agents. A confined one is held to its session's authority, as any native program is. The process of any
//! other has all the rights of creel's user, so every doubt is a no.

mod permit;
mod requests;
mod starting;
mod steps;
#[cfg(test)]
mod tests;

pub use permit::permit;
pub use requests::{check_command, too_vague};
pub use starting::{
    allowed_agent, check_needs_no_approval, check_same_folder, check_sender, check_spawner, check_tool_policy,
    may_go_on, working_folder,
};
