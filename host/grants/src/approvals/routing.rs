//! Which chats a question is sent to.

use creel_core::Chat;
use creel_core::config::{Config, DmPolicy};

/// Where a question goes, for work that came from `origin`: there if it is an owner's direct chat, and otherwise to the
/// direct chat of each owner of that account.
pub fn owners_chats(config: &Config, origin: &Chat) -> Vec<Chat> {
    let Some(account) = config.channels.account(origin.channel, &origin.account) else { return Vec::new() };
    let owners = &account.access.owners;
    if !origin.is_group && owners.iter().any(|owner| owner.admits(&origin.id)) {
        return vec![origin.clone()];
    }
    let reachable = owners.iter().filter(|owner| owner.0 != "*" && account.access.dm_policy != DmPolicy::Disabled);
    let direct = Chat { thread: None, is_group: false, has_threads: false, ..origin.clone() };
    reachable.map(|owner| Chat { id: owner.0.clone(), ..direct.clone() }).collect()
}
