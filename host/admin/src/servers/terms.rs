//! What the operator says of a server, beside where it is.

use std::collections::BTreeMap;

use creel_core::Needs;
use url::Url;

#[derive(Clone, Default, PartialEq)]
pub struct ServerTerms {
    pub needs: Needs,
    pub env: BTreeMap<String, String>,
    /// The variables that get a stand-in, each with the name of its secret.
    pub keys: BTreeMap<String, String>,
    /// Where the package of an `npx` or `uvx` command comes from.
    pub registry: Option<Url>,
}
