//! Cron jobs and heartbeats: each run is mail to the job's own session.

mod info;
mod manage;
mod running;

pub use info::JobInfo;
pub use manage::Jobs;
pub use running::last_chat;
