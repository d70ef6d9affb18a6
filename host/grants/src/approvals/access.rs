//! The grant that `request_access` asks for. It is worked out by trying it, so nobody is asked for one without effect.

use std::path::Path;

use creel_core::config::Access;
use creel_core::path::{DATA, GuestPath, TMP, WORKSPACE};
use creel_core::rules::ProgramRule;
use url::Url;

use super::ExtraGrant;
use crate::layer::Source;
use crate::{Authority, Chain, FileOp, MissingGrant, Refusal};

/// Stands for whatever a folder holds.
const ANY_NAME: &str = "any name";

/// What a session wants, as it spells it.
#[derive(Debug, Clone)]
pub enum Wanted {
    Path(GuestPath, Access),
    Site(Url),
    Program(ProgramRule),
}

impl Wanted {
    /// `kind` is a word of `creel grant`. The error says what is wrong with `subject`.
    pub fn parse(kind: &str, subject: &str) -> Result<Self, String> {
        match kind {
            "read" => Ok(Self::Path(GuestPath::new(subject), Access::Read)),
            "write" => Ok(Self::Path(GuestPath::new(subject), Access::Write)),
            "program" => ProgramRule::try_from(subject.to_string()).map(Self::Program),
            "net" => {
                let whole =
                    if subject.contains("://") { subject.parse() } else { format!("https://{subject}").parse() };
                let is_one_site = |url: &Url| {
                    matches!(url.scheme(), "http" | "https") && url.host_str().is_some_and(|host| !host.contains('*'))
                };
                let site = whole.ok().filter(is_one_site);
                site.map(Self::Site).ok_or_else(|| "net must be one site, such as \"https://example.org\"".into())
            }
            _ => Err(format!("no owner is asked for a {kind}")),
        }
    }
}

impl TryFrom<&MissingGrant<'_>> for Wanted {
    type Error = String;

    fn try_from(missing: &MissingGrant<'_>) -> Result<Self, String> {
        Self::parse(missing.kind, &missing.subject)
    }
}

impl Authority {
    /// The grant that would give this authority what is `wanted`, or `None` if it has that already. It is refused if a
    /// grant would not be enough. This authority is that of `chain`, with the grants that are `approved` so far.
    pub fn grant_for(
        &self,
        wanted: &Wanted,
        chain: &Chain,
        approved: &[ExtraGrant],
    ) -> Result<Option<ExtraGrant>, Refusal> {
        let unusable = |reason: &str| Refusal::new("ask for that", Source::Host, reason, None);
        let grant = match wanted {
            Wanted::Path(path, access) => {
                let host = self.mounts.locate(path).map_or_else(|| path.as_path().into(), |(_, host)| host);
                let real = (self.disk.trail)(&host).real;
                if *access == Access::Write { ExtraGrant::Write(real) } else { ExtraGrant::Read(real) }
            }
            Wanted::Site(url) => {
                ExtraGrant::Net(url.origin().ascii_serialization().parse().map_err(|why: String| unusable(&why))?)
            }
            Wanted::Program(rule) => ExtraGrant::Program(rule.clone()),
        };
        if self.check_has(&grant, wanted).is_ok() {
            return Ok(None);
        }
        let cannot_be_mounted =
            |path: &Path| path.to_str().is_none() || ["/", WORKSPACE, TMP, DATA].map(Path::new).contains(&path);
        if grant.path().is_some_and(cannot_be_mounted) {
            return Err(unusable("that path cannot be granted; name a folder in it"));
        }
        self.check_is_unprotected(&grant, wanted, chain)?;
        let widened = [approved, std::slice::from_ref(&grant)].concat();
        Self::resolve_with(&self.config, chain, &widened, self.disk)?.check_has(&grant, wanted)?;
        Ok(Some(grant))
    }

    /// Protections match paths from a mount's root, so mounting a protected folder itself would escape them. The path is
    /// therefore judged as if its top-level folder, such as `/srv`, were mounted.
    fn check_is_unprotected(&self, grant: &ExtraGrant, wanted: &Wanted, chain: &Chain) -> Result<(), Refusal> {
        let Some(path) = grant.path() else { return Ok(()) };
        let topmost = ExtraGrant::Write(path.components().take(2).collect());
        let whole = Self::resolve_with(&self.config, chain, &[topmost], self.disk)?;
        for place in [path.into(), path.join(ANY_NAME)] {
            match whole.check_has(&ExtraGrant::Read(place), wanted) {
                Err(refusal) if refusal.missing_grant().is_none() => return Err(refusal),
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether it may do what is `wanted`, at the place that `grant` names.
    fn check_has(&self, grant: &ExtraGrant, wanted: &Wanted) -> Result<(), Refusal> {
        let permit = self.file_tools_permit();
        match (wanted, grant.path()) {
            (Wanted::Path(asked, access), Some(host)) => {
                let op = if *access == Access::Write { FileOp::Write } else { FileOp::Read };
                let mount = permit.mounts.holding(host).ok_or_else(|| permit.outside(op, asked, host))?;
                permit.check_file(op, mount, host, asked)
            }
            (Wanted::Site(url), _) => ["GET", "POST"].into_iter().try_for_each(|method| {
                let egress = permit.check_request(method, url)?;
                // A wildcard does not reach a private address, and the site may have one.
                egress.if_private.map_or(Ok(()), Err)
            }),
            (Wanted::Program(rule), _) => permit.check_program(&[rule.as_str()]),
            (Wanted::Path(..), None) => Ok(()),
        }
    }
}
