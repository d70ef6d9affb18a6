//! The session tools, `message` and `cron`. They run in the host, because they are its control surface, and still pass
//! the gate.

mod agents;
mod call;
mod changes;
mod children;
mod cron;
mod definition;
mod drafts;
mod history;
mod message;
mod request_access;
mod send;
mod spawn;
mod spawn_arguments;
mod spawn_files;
mod status;
mod subagents;
mod tools_search;
mod visibility;

use creel_core::config::Config;
use creel_tools::Tool;

pub(crate) use self::call::{AfterCalls, Report, Services, SessionCall};
pub use self::children::find_child;
use self::definition::tool;
pub use self::status::status_card;
pub(crate) use self::tools_search::LoadedTools;

pub(crate) fn all(config: &Config) -> Vec<Tool> {
    let mut tools = vec![
        tool::<spawn_arguments::Spawn>(config),
        tool::<subagents::Subagents>(config),
        tool::<subagents::Yield>(config),
        tool::<send::SendMessage>(config),
        tool::<history::ListSessions>(config),
        tool::<history::History>(config),
        tool::<status::SessionStatus>(config),
        tool::<changes::SessionChanges>(config),
        tool::<agents::ListAgents>(config),
        tool::<message::ChatSend>(config),
        tool::<cron::Cron>(config),
        tool::<tools_search::ToolsSearch>(config),
    ];
    if config.approvals.enabled {
        tools.push(tool::<request_access::RequestAccess>(config));
    }
    tools
}
