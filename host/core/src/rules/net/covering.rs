//! Whether one network rule lies within another.

use super::{NetRule, Site};

impl NetRule {
    /// Whether this rule allows all that `other` does. It errs towards no.
    pub fn covers(&self, other: &Self) -> bool {
        let has_methods = !other.methods.is_empty() && other.methods.iter().all(|method| self.methods.contains(method));
        let covers_site = match (&self.site, &other.site) {
            (Some(ours), Some(theirs)) => ours.covers(theirs),
            (ours, _) => ours.is_none(),
        };
        covers_site && (self.methods.is_empty() || has_methods)
    }

    /// `other` with no method that this rule lacks, if this rule then covers it.
    pub fn narrowed_to(&self, other: &Self) -> Option<Self> {
        let methods = if other.methods.is_empty() { &self.methods } else { &other.methods };
        Some(Self { site: other.site.clone(), methods: methods.clone() }).filter(|narrowed| self.covers(narrowed))
    }
}

impl Site {
    fn covers(&self, other: &Self) -> bool {
        let has_same_hosts = self.subdomains == other.subdomains && self.url.host() == other.url.host();
        let covers_hosts = has_same_hosts || (self.subdomains && self.covers_host(&other.url));
        let (ours, theirs) = (self.url.path(), other.url.path());
        let is_one_path = theirs != "/" && !theirs.contains('*');
        let is_below = ours.strip_suffix("**").is_some_and(|start| !start.contains('*') && theirs.starts_with(start));
        let covers_paths = ours == "/" || ours == theirs || is_below || (is_one_path && self.covers_path(theirs));
        self.same_service(&other.url) && covers_hosts && covers_paths
    }
}
