//! Network rules: scheme, host, port, path and method.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Host, Url};

use super::wildcard;

const MAX_BYTES: usize = 2048;
pub const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// `"*"`, `"https://*.example.org"`, or `{ url: "https://example.org/api/**", methods: ["GET"] }`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct NetRule {
    /// `None` for the rule `"*"`, which covers every site.
    site: Option<Site>,
    /// An empty list admits every method.
    methods: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
struct Site {
    /// Holds the scheme, host, port and path pattern, normalised as a request's are.
    url: Url,
    subdomains: bool,
}

impl NetRule {
    pub fn allows(&self, method: &str, url: &Url) -> bool {
        let allows_method =
            if self.methods.is_empty() { METHODS.contains(&method) } else { self.methods.iter().any(|m| m == method) };
        allows_method
            && matches!(url.scheme(), "http" | "https")
            && self.site.as_ref().is_none_or(|site| site.matches(url))
    }

    /// Whether any server might take `url` for one that the rule covers. A rule that refuses must err towards yes.
    pub fn might_cover(&self, url: &Url) -> bool {
        let Some(site) = &self.site else { return true };
        let plain_path = |url: &Url| {
            let path = decoded(url.path()).to_lowercase();
            let names = path.split(['/', '\\']).filter_map(|name| name.split(';').next());
            names.filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/")
        };
        let pattern = plain_path(&site.url);
        let path = plain_path(url);
        let on_path = pattern.is_empty() || wildcard(&pattern, &path) || pattern.strip_suffix("/**") == Some(&path);
        site.same_service(url) && site.covers_host(url) && (on_path || climbs(&decoded(url.path())))
    }

    /// Whether the rule names one host, as it must to reach a private address.
    pub fn names_host(&self) -> bool {
        self.site.as_ref().is_some_and(|site| !site.subdomains)
    }

    /// Whether some URL could match both rules. It errs towards yes.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (Some(a), Some(b)) = (&self.site, &other.site) else { return true };
        let same_host = a.covers_host(&b.url)
            || b.covers_host(&a.url)
            || (a.subdomains == b.subdomains && a.url.host() == b.url.host());
        let reaches = |a: &Site, b: &Site| match a.url.path().split_once('*') {
            Some((start, _)) => b.url.path().starts_with(start) || b.url.path() == start.trim_end_matches('/'),
            None => a.url.path() == "/" || a.url.path() == b.url.path(),
        };
        same_host && a.same_service(&b.url) && (reaches(a, b) || reaches(b, a))
    }

    /// The rule for what both allow; `None` if that is nothing. Of two paths where neither holds the other, it has this one's.
    pub fn shared_with(&self, other: &Self) -> Option<Self> {
        let methods = match (&self.methods[..], &other.methods[..]) {
            ([], only) | (only, []) => only.to_vec(),
            (ours, theirs) => {
                let shared: Vec<String> = ours.iter().filter(|method| theirs.contains(method)).cloned().collect();
                Some(shared).filter(|shared| !shared.is_empty())?
            }
        };
        let site = match (&self.site, &other.site) {
            _ if !self.overlaps(other) => return None,
            (None, only) | (only, None) => only.clone(),
            (Some(ours), Some(theirs)) => {
                let mut site = if ours.covers_host(&theirs.url) { theirs.clone() } else { ours.clone() };
                site.url.set_path(if ours.covers_path(theirs.url.path()) { theirs } else { ours }.url.path());
                Some(site)
            }
        };
        Some(Self { site, methods })
    }

    /// The rule without its methods.
    pub fn url(&self) -> String {
        let Some(Site { url, subdomains }) = &self.site else { return "*".into() };
        let text = if url.path() == "/" { url.as_str().trim_end_matches('/') } else { url.as_str() };
        if *subdomains { text.replacen("://", "://*.", 1) } else { text.into() }
    }

    pub fn with_methods(mut self, methods: &[String]) -> Result<Self, String> {
        self.methods = methods.iter().map(|method| method.to_ascii_uppercase()).collect();
        if methods.is_empty() || self.methods.iter().any(|method| !METHODS.contains(&method.as_str())) {
            return Err(format!("methods must list one or more of {}", METHODS.join(", ")));
        }
        Ok(self)
    }
}

impl Site {
    /// Fails with the reason why this cannot be a rule.
    fn check(&self) -> Result<(), &'static str> {
        let url = &self.url;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("only http and https can be granted");
        }
        // Measured as it will be stored, or a stored rule could fail to load.
        let wildcard_bytes = if self.subdomains { "*.".len() } else { 0 };
        if url.as_str().len() + wildcard_bytes > MAX_BYTES {
            return Err("it is too long");
        }
        if url.host_str().is_none_or(|name| name.contains('*')) || (self.subdomains && url.domain().is_none()) {
            return Err("`*.` may only stand before a domain name");
        }
        if url.query().is_some() || url.fragment().is_some() || !url.username().is_empty() || url.password().is_some() {
            return Err("it holds a query, a fragment or a user name");
        }
        if url.path().strip_suffix("/**").unwrap_or(url.path()).contains("**") {
            return Err("`**` may only be the last part of the path");
        }
        Ok(())
    }

    fn matches(&self, url: &Url) -> bool {
        self.same_service(url) && self.covers_host(url) && self.covers_path(url.path())
    }

    fn same_service(&self, url: &Url) -> bool {
        self.url.scheme() == url.scheme() && self.url.port_or_known_default() == url.port_or_known_default()
    }

    fn covers_host(&self, url: &Url) -> bool {
        match (self.url.host(), url.host()) {
            (Some(Host::Domain(parent)), Some(Host::Domain(host))) if self.subdomains => {
                host.strip_suffix(parent).is_some_and(|start| start.len() > 1 && start.ends_with('.'))
            }
            (ours, theirs) => ours == theirs,
        }
    }

    fn covers_path(&self, path: &str) -> bool {
        let pattern = self.url.path();
        if matches!(pattern, "/" | "/**") {
            return true;
        }
        // Servers differ on what they decode, so a path that any of them could read as climbing matches nothing.
        if climbs(&decoded(path)) {
            return false;
        }
        let mut segments = path.split('/');
        for wanted in pattern.split('/') {
            if wanted == "**" {
                return true;
            }
            let hides_slash = |segment: &str| wanted.contains('*') && wildcard("*%2f*", &segment.to_ascii_lowercase());
            if !segments.next().is_some_and(|segment| wildcard(wanted, segment) && !hides_slash(segment)) {
                return false;
            }
        }
        segments.next().is_none()
    }
}

/// `path` with up to three layers of percent-encoding removed, since a proxy and a server may each remove one.
fn decoded(path: &str) -> String {
    let mut path = path.to_string();
    for _ in 0..3 {
        path = percent_encoding::percent_decode_str(&path).decode_utf8_lossy().into_owned();
    }
    path
}

/// Whether some server would find a `..` in the path.
fn climbs(decoded: &str) -> bool {
    decoded.split(['/', '\\', ';']).any(|segment| segment.trim_matches(|c: char| c <= ' ') == "..")
}

impl FromStr for NetRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self { site: None, methods: Vec::new() });
        }
        let invalid = |why: &str| {
            let text = crate::text::shorten(text, 200);
            format!(
                "{text:?} is not a network rule: {why}. Write one like \"https://api.example.org/v1/**\", \"https://*.example.org\" or \"*\""
            )
        };
        let (scheme, rest) = text.split_once("://").ok_or_else(|| invalid("it has no scheme"))?;
        let subdomains = rest.starts_with("*.");
        let rest = rest.strip_prefix("*.").unwrap_or(rest);
        let url = Url::parse(&format!("{scheme}://{rest}")).map_err(|error| invalid(&error.to_string()))?;
        let site = Site { url, subdomains };
        site.check().map_err(invalid)?;
        Ok(Self { site: Some(site), methods: Vec::new() })
    }
}

impl TryFrom<Value> for NetRule {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "a rule like \"https://example.org\" or { url, methods }")]
        struct WithMethods {
            url: String,
            methods: Option<Vec<String>>,
        }
        if let Value::String(text) = value {
            return text.parse();
        }
        let WithMethods { url, methods } = serde_json::from_value(value).map_err(|error| error.to_string())?;
        let rule: Self = url.parse()?;
        match methods {
            Some(methods) => rule.with_methods(&methods),
            None => Ok(rule),
        }
    }
}

impl From<NetRule> for Value {
    fn from(rule: NetRule) -> Self {
        if rule.methods.is_empty() { rule.url().into() } else { json!({ "url": rule.url(), "methods": rule.methods }) }
    }
}

impl fmt::Display for NetRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.methods.is_empty() {
            write!(f, "{} ", self.methods.join("/"))?;
        }
        f.write_str(&self.url())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_two_rules_share_has_the_narrower_host_path_and_methods() {
        let rule = |text: &str| match text.split_once(' ') {
            Some((methods, url)) => {
                let methods: Vec<String> = methods.split('/').map(String::from).collect();
                url.parse::<NetRule>().unwrap().with_methods(&methods).unwrap()
            }
            None => text.parse().unwrap(),
        };
        for (one, other, shared) in [
            ("*", "GET https://a.org", Some("GET https://a.org")),
            ("https://*.a.org/api/**", "https://x.a.org", Some("https://x.a.org/api/**")),
            ("https://*.a.org", "https://*.x.a.org/v1", Some("https://*.x.a.org/v1")),
            ("GET/PUT https://a.org/api/**", "PUT https://a.org/api/v1", Some("PUT https://a.org/api/v1")),
            ("GET https://a.org", "PUT https://a.org", None),
            ("https://a.org", "https://b.org", None),
        ] {
            for (one, other) in [(one, other), (other, one)] {
                assert_eq!(rule(one).shared_with(&rule(other)).map(|rule| rule.to_string()).as_deref(), shared);
            }
        }
    }

    fn allows(rule: &str, url: &str) -> bool {
        rule.parse::<NetRule>().unwrap().allows("GET", &url.parse().unwrap())
    }

    #[test]
    fn a_rule_binds_scheme_host_and_port() {
        assert!(allows("https://A.example", "https://a.example:443/x?y"));
        for url in
            ["http://a.example", "https://a.example:8443", "https://a.example.evil.test", "https://a.example@evil.test"]
        {
            assert!(!allows("https://a.example", url), "{url}");
        }
    }

    #[test]
    fn a_wildcard_covers_subdomains_only() {
        assert!(allows("https://*.a.example", "https://x.y.a.example"));
        assert!(
            !allows("https://*.a.example", "https://a.example") && !allows("https://*.a.example", "https://xa.example")
        );
    }

    #[test]
    fn no_spelling_climbs_out_of_a_path() {
        let rule = "https://a.example/repos/**";
        assert!(allows(rule, "https://a.example/repos/x%2Fy/z") && allows(rule, "https://a.example/repos"));
        for path in
            ["repos/../admin", "repos/%2e%2e/admin", "repos/..%2fadmin", "repos/%252e%252e/a", "repos/..;/a", "reposx"]
        {
            assert!(!allows(rule, &format!("https://a.example/{path}")), "{path}");
        }
        assert!(
            allows("https://a.example/*/x", "https://a.example/a/x")
                && !allows("https://a.example/*/x", "https://a.example/a%2Fb/x")
        );
    }

    #[test]
    fn methods_are_bound_and_tunnels_never_pass() {
        let rule = NetRule::try_from(json!({ "url": "*", "methods": ["get"] })).unwrap();
        let url = "https://a.example".parse().unwrap();
        assert!(rule.allows("GET", &url) && !rule.allows("POST", &url));
        assert!(!"*".parse::<NetRule>().unwrap().allows("CONNECT", &url));
    }

    #[test]
    fn a_bad_rule_is_refused_with_an_example() {
        for text in [
            "a.example",
            "ftp://a.example",
            "https://*",
            "https://a.*.example",
            "https://a.example/?q",
            "https://a.example/**/x",
        ] {
            assert!(text.parse::<NetRule>().unwrap_err().contains("https://*.example.org"), "{text}");
        }
    }

    #[test]
    fn a_rule_that_refuses_covers_every_spelling() {
        let rule: NetRule = "https://a.example/issues/1".parse().unwrap();
        let covers = |path: &str| rule.might_cover(&format!("https://a.example/{path}").parse().unwrap());
        assert_eq!(["issues/%31", "Issues//1/", "x/..%2fissues/1", "issues/12"].map(covers), [true, true, true, false]);
    }

    #[test]
    fn overlap_follows_the_paths() {
        let overlaps = |a: &str, b: &str| a.parse::<NetRule>().unwrap().overlaps(&b.parse().unwrap());
        assert!(
            overlaps("https://a.example/x/**", "https://a.example/x/y")
                && overlaps("https://*.a.example", "https://b.a.example/z")
        );
        assert!(
            !overlaps("https://a.example/x/**", "https://a.example/y/**")
                && !overlaps("https://a.example", "https://b.example")
        );
    }

    #[test]
    fn a_rule_that_loads_can_be_stored_and_loaded_again() {
        let rules = (300..400).map(|count| format!("https://*.a.org/{}", "é".repeat(count)).parse::<NetRule>());
        let loaded: Vec<_> = rules.flatten().collect();
        assert!((1..100).contains(&loaded.len()));
        assert!(loaded.iter().all(|rule| rule.url().parse().as_ref() == Ok(rule)));
    }
}
