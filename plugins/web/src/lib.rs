//! The web tools. They check no permissions and hold no keys: the host does both.

mod brave;
mod charset;
mod fetch;
mod html;
mod search;
mod user_agent;

creel_sdk::plugin! { tools: [fetch::web_fetch, search::web_search], needs: [net("*")] }
