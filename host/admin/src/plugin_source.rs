//! Where a component comes from, and how far that place is trusted. The command line does the fetching.

use std::path::PathBuf;

use creel_core::Needs;
use creel_runtime::Error;
use creel_runtime::internal::absolute;
use creel_sandbox::Digest;
use creel_tools::install::Offer;
pub use creel_tools::servers::is_loopback;

/// What the operator says of a component, beside where it is.
#[derive(Default)]
pub struct Terms {
    /// What its bytes must hash to.
    pub digest: Option<Digest>,
    /// With `policy`, only for a component that cannot describe itself.
    pub name: Option<String>,
    pub needs: Needs,
    /// The text of a Wassette policy.
    pub policy: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum PluginSource {
    /// An `oci://` reference. Any policy that it brings must pass [`add_published_policy`].
    Registry,
    Download {
        may_use_plain_http: bool,
    },
    /// creel's own `python` tool, which is built on this machine and then trusted like an embedded one.
    Python,
    /// A component, or a project that has been built.
    Path(PathBuf),
}

impl PluginSource {
    /// Says how to fetch `source`, and what to have it examined as.
    pub fn resolve(source: &str, Terms { digest, name, needs, policy }: Terms) -> Result<(Self, Offer), Error> {
        let mut offer =
            Offer { source: source.into(), digest, name, file_stem: file_stem(source).into(), needs, policy };
        let place = match source.split_once("://") {
            Some(("oci", _)) => Self::Registry,
            Some(_) => {
                // Plain HTTP can be tampered with on the way, so it needs a digest to check against.
                let may_use_plain_http = offer.digest.is_some() || source.parse().is_ok_and(|url| is_loopback(&url));
                if source.starts_with("http:") && !may_use_plain_http {
                    return Err(Error::Usage("a plain http URL needs --digest sha256:…; or use https".into()));
                }
                Self::Download { may_use_plain_http }
            }
            None if source == "python" => {
                offer.source = Offer::built_in().source;
                Self::Python
            }
            None => {
                offer.source = absolute(source.as_ref())?.display().to_string();
                Self::Path(source.into())
            }
        };
        Ok((place, offer))
    }
}

/// Takes up the policy that a registry holds beside the component, unless the operator gave one. `is_pinned` is whether
/// the reference's own digest covers that policy.
pub fn add_published_policy(offer: &mut Offer, policy: String, is_pinned: bool) -> Result<(), Error> {
    if offer.policy.is_some() {
        return Ok(());
    }
    let has_set_terms = offer.digest.is_some() || offer.needs != Needs::default();
    if has_set_terms && !is_pinned {
        return Err(Error::Failed(format!(
            "{} brings a policy that could ask for more than you named, and --digest does not cover it; \
             install it as oci://…@sha256:…, or pass --policy",
            offer.source
        )));
    }
    offer.policy = Some(policy);
    Ok(())
}

/// The last part of a path, URL or reference, without an extension, tag, digest or query.
fn file_stem(source: &str) -> &str {
    let last = source.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    last.split(['.', ':', '@', '?']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pinned() -> Terms {
        Terms { digest: Some(Digest::of(b"")), ..Terms::default() }
    }

    #[test]
    fn plain_http_needs_a_digest_unless_it_is_this_machines() {
        let place = |url, terms| PluginSource::resolve(url, terms).ok().map(|(place, _)| place);
        let download = |may_use_plain_http| Some(PluginSource::Download { may_use_plain_http });
        assert_eq!(place("http://example.org/a.wasm", Terms::default()), None);
        assert_eq!(place("http://example.org/a.wasm", pinned()), download(true));
        assert_eq!(place("http://127.0.0.1/a.wasm", Terms::default()), download(true));
        assert_eq!(place("https://example.org/a.wasm", Terms::default()), download(false));
    }

    #[test]
    fn a_published_policy_cannot_widen_what_the_operator_pinned() {
        let policy = |terms, is_pinned| {
            let (_, mut offer) = PluginSource::resolve("oci://example.org/a:1", terms).unwrap();
            add_published_policy(&mut offer, "theirs".into(), is_pinned).ok().and(offer.policy)
        };
        assert_eq!(policy(Terms::default(), false).as_deref(), Some("theirs"));
        assert_eq!(policy(pinned(), false), None);
        assert_eq!(policy(pinned(), true).as_deref(), Some("theirs"));
        assert_eq!(policy(Terms { policy: Some("mine".into()), ..pinned() }, false).as_deref(), Some("mine"));
    }
}
