//! For this crate's unit tests.

use std::path::Path;
use std::sync::Arc;

use creel_core::Home;

use crate::{ConfigSource, Toolbox};

/// A toolbox with only the built-in plugins, on the home in `folder`.
pub fn toolbox(folder: &Path) -> Arc<Toolbox> {
    let home = Home::new(folder.into(), folder.into());
    let source =
        ConfigSource { file: home.config(), home, text: None, own_models: Vec::new(), needs_gateway_token: false };
    Arc::new(Toolbox::open(source, Box::new(|_| Vec::new())).unwrap())
}
