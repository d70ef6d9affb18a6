//! What a confined outside agent may touch.

use std::sync::Arc;

use crate::layer::{Layer, Source};
use crate::{Authority, NetworkUse, Permit};

/// The permit of a confined agent: that of the plugin `shell`, without the secrets that are granted to that plugin alone.
pub fn permit(authority: &Authority, shell_plugin: &str) -> Permit {
    // It runs a model's own code, so it must not give the network back to a session without `web_fetch`.
    let mut permit = authority.permit(shell_plugin, NetworkUse::AsWebFetch, None);
    let is_agent_layer = |layer: &Arc<Layer>| matches!(layer.source, Source::Agent(_));
    let without_plugin_secrets = authority.layers.iter().filter(|layer| is_agent_layer(layer));
    for (layer, plain) in permit.layers.iter_mut().filter(|layer| is_agent_layer(layer)).zip(without_plugin_secrets) {
        Arc::make_mut(layer).secrets.clone_from(&plain.secrets);
    }
    permit
}
