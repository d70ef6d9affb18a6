//! Claims: what one subagent alone may change while it runs.

use std::path::{Path, PathBuf};

use creel_core::SessionKey;
use creel_core::path::{below, fold};
use creel_core::rules::NetRule;
use serde::{Deserialize, Serialize};

use crate::Refusal;

/// Something that one running subagent owns, so that no other session changes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Claim {
    Path(PathBuf),
    Url(NetRule),
}

impl Claim {
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Path(a), Self::Path(b)) => self.covers_path(b) || other.covers_path(a),
            (Self::Url(a), Self::Url(b)) => a.overlaps(b),
            _ => false,
        }
    }

    pub fn covers_path(&self, host: &Path) -> bool {
        matches!(self, Self::Path(claimed) if below(&fold(host), &fold(claimed)).is_some())
    }

    pub fn covers_request(&self, method: &str, url: &url::Url) -> bool {
        matches!(self, Self::Url(rule) if !matches!(method, "GET" | "HEAD") && rule.might_cover(url))
    }

    pub fn refusal(tried: impl std::fmt::Display, holder: &SessionKey) -> Refusal {
        Refusal::new(tried, "claims", format!("it is claimed by {holder} until that subagent ends"), None)
    }

    /// The refusal of a spawn whose claim, as it was `spelt`, overlaps one of `holder`'s.
    pub fn conflict(spelt: &str, holder: &SessionKey, label: Option<&str>) -> Refusal {
        let mut refusal = Self::refusal(format_args!("claim {spelt}"), holder);
        if let Some(label) = label {
            refusal.reason += &format!(" (its label is {label:?})");
        }
        refusal
    }
}
