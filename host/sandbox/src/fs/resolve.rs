//! From a guest's path to the host file that it names, judging every stop on the way.

use std::ffi::OsStr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, Metadata};
use creel_core::path::{GuestPath, join, within};
use creel_grants::{Claim, FileOp, Mount, MountKind};
use rustix::io::Errno;

use super::error::{Error, Result};
use super::files::Files;
use super::hold::{Hold, Purpose};
use crate::call::check_claims;
use crate::disk::{MAX_LINKS, Walked, walk};
use crate::layers::{View, Way, trail_for};
use crate::limits::MAX_PATH_BYTES;

/// How often a path's links may change under a call before it gives up on holding the path.
const MAX_HOLD_ATTEMPTS: usize = 10;

#[allow(clippy::large_enum_variant, reason = "a box would cost every file call an allocation")]
pub(super) enum Place<'a> {
    /// A folder that exists only as the way to a mount, such as `/`.
    Virtual,
    Real(Location<'a>),
}

/// A name in an open folder.
pub(super) struct Location<'a> {
    pub mount: &'a Mount,
    /// Free of links, but for the last name when it was not to be followed.
    pub host: PathBuf,
    /// `None` if the folder above does not exist. Under a draft it is the layer that has the name, so it is only for
    /// reading: `storage` makes every change.
    pub parent: Option<Dir>,
    pub found: Option<Metadata>,
    /// Whether a read of it has already been allowed.
    pub may_read: bool,
}

impl Location<'_> {
    pub fn name(&self) -> &OsStr {
        self.host.file_name().unwrap_or(OsStr::new("."))
    }

    pub fn parent(&self) -> Result<&Dir> {
        Ok(self.parent.as_ref().ok_or(Errno::NOENT)?)
    }

    pub fn is_folder(&self) -> bool {
        self.found.as_ref().is_some_and(Metadata::is_dir)
    }
}

impl Files {
    pub(super) fn resolve(&self, path: &GuestPath, op: FileOp, follow: bool) -> Result<Place<'_>> {
        self.resolve_as(path, op, op, follow)
    }

    pub(super) fn resolve_for_change(&self, path: &GuestPath, op: FileOp, follow: bool) -> Result<Location<'_>> {
        match self.resolve(path, op, follow)? {
            Place::Real(location) => Ok(location),
            Place::Virtual => Err(self.outside(op, path)),
        }
    }

    pub(super) fn take_hold(&self, purpose: Purpose, hosts: &[impl AsRef<Path>]) -> Result<Hold> {
        let hold = Hold::take(purpose, hosts, &self.permit, &self.control);
        hold.map_err(|error| if matches!(error, Error::Locked) { self.noted(error) } else { error })
    }

    /// Runs `find`, which resolves `paths`, while holding the host paths that it finds.
    pub(super) fn hold<'a, const N: usize>(
        &self,
        purpose: Purpose,
        paths: [&GuestPath; N],
        find: impl Fn() -> Result<[Location<'a>; N]>,
    ) -> Result<(Hold, [Location<'a>; N])> {
        // The first guess is right unless a link lies on the way.
        let mut expected = paths.map(|path| match self.permit.mounts().locate(path) {
            Some((_, host)) => host,
            None => path.as_path().to_owned(),
        });
        for _ in 0..MAX_HOLD_ATTEMPTS {
            let hold = self.take_hold(purpose, &expected)?;
            let locations = find()?;
            let found = locations.each_ref().map(|location| location.host.clone());
            if found == expected {
                return Ok((hold, locations));
            }
            expected = found;
        }
        Err(Errno::BUSY.into())
    }

    /// Judges `op`. `intent` is what the caller is really after: a refused look is only a probe, a refused read is not.
    pub(super) fn resolve_as(&self, path: &GuestPath, op: FileOp, intent: FileOp, follow: bool) -> Result<Place<'_>> {
        let mounts = self.permit.mounts();
        let is_virtual = || !op.changes() && mounts.leads_to_mount(path);
        let refuse = |refusal| self.refused(refusal, intent == FileOp::Stat);
        let Some((mut mount, mut host)) = mounts.locate(path) else {
            return if is_virtual() {
                Ok(Place::Virtual)
            } else {
                Err(refuse(self.permit.outside(intent, path, path.as_path())))
            };
        };
        for _ in 0..=MAX_LINKS {
            if host.as_os_str().len() >= MAX_PATH_BYTES {
                return Err(Errno::NAMETOOLONG.into());
            }
            // Judged before the disk is touched, so the answer is the same whether or not a hidden file exists.
            // A link is a stop of its own: a read-only name cannot be written through.
            // Whoever may read a file may look at it, so one verdict serves the usual read.
            let may_read = op == FileOp::Stat
                && intent == FileOp::Read
                && self.permit.check_file(FileOp::Read, mount, &host, path).is_ok();
            if !may_read && let Err(refusal) = self.permit.check_file(op, mount, &host, path) {
                let is_mount = mounts.iter().any(|mount| mount.guest == path.as_path());
                return if is_virtual() && !is_mount { Ok(Place::Virtual) } else { Err(refuse(refusal)) };
            }
            let (link, target) = match look_up(self.view(&host), mount, &host, follow)? {
                Found::Link { at, target } => (at, target),
                Found::Name(_, None) if is_virtual() => return Ok(Place::Virtual),
                Found::Name(parent, found) => {
                    let location = Location { mount, host, parent, found, may_read };
                    self.check_held_by_no_other(op, &location.host, path)?;
                    return Ok(Place::Real(location));
                }
            };
            // A link means what it means on the host, and is followed only into a mount.
            let rest = host.strip_prefix(&link).unwrap_or(Path::new("")).to_owned();
            host = join(&self.where_link_leads(&link, &target), &rest);
            if !within(&host, &mount.host) {
                // The link may name a mount as the config spells it, through links of its own.
                let respell = |other: &Mount| Some(join(&other.host, host.strip_prefix(&other.spelt).ok()?));
                if mounts.holding(&host).is_none()
                    && let Some(respelt) = mounts.iter().find_map(respell)
                {
                    host = respelt;
                }
                mount = mounts.holding(&host).ok_or_else(|| refuse(self.permit.outside(intent, path, &host)))?;
            }
        }
        Err(Errno::LOOP.into())
    }

    /// A `..` that follows a name leads up from where that name leads. The names after the last `..` are left as they are, to be judged.
    pub(super) fn where_link_leads(&self, link: &Path, target: &Path) -> PathBuf {
        let folder = link.parent().unwrap_or(link);
        match target.ancestors().find(|start| start.ends_with("..")).filter(|_| !is_plain_target(target)) {
            Some(start) => {
                join(&trail_for(&self.permit, &folder.join(start)).real, target.strip_prefix(start).unwrap_or(target))
            }
            None => join(folder, target),
        }
    }

    pub(super) fn judge(&self, op: FileOp, location: &Location<'_>, asked: &GuestPath) -> Result {
        self.judge_host(op, location.mount, &location.host, asked)
    }

    pub(super) fn judge_host(&self, op: FileOp, mount: &Mount, host: &Path, asked: &GuestPath) -> Result {
        self.permit.check_file(op, mount, host, asked).map_err(|refusal| self.refused(refusal, false))
    }

    /// Refuses a change to what another session has claimed, or a git outside is about to move into its repository.
    pub(super) fn check_held_by_no_other(&self, op: FileOp, host: &Path, asked: &GuestPath) -> Result {
        if !op.changes() {
            return Ok(());
        }
        self.check_in_no_foreign_quarantine(host, asked)?;
        check_claims(&self.claims, format_args!("write {asked}"), &|claim| claim.covers_path(host))
            .map_err(|refusal| self.refused(refusal, false))
    }

    /// Fails if another session has claimed `host`, or anything above or below it.
    pub(super) fn check_nothing_claimed_in(&self, host: &Path, tried: std::fmt::Arguments<'_>) -> Result {
        let tree = Claim::Path(host.into());
        check_claims(&self.claims, tried, &|claim| claim.overlaps(&tree))
            .map_err(|refusal| self.refused(refusal, false))
    }

    pub(super) fn outside(&self, op: FileOp, path: &GuestPath) -> Error {
        self.refused(self.permit.outside(op, path, path.as_path()), false)
    }
}

/// Whether a link's target can be told from its text: after a name, which may itself be a link, `..` cannot.
pub fn is_plain_target(target: &Path) -> bool {
    let mut from_first_name = target.components().skip_while(|part| !matches!(part, Component::Normal(_)));
    from_first_name.all(|part| matches!(part, Component::Normal(_)))
}

enum Found {
    Link { at: PathBuf, target: PathBuf },
    Name(Option<Dir>, Option<Metadata>),
}

fn look_up(view: View<'_>, mount: &Mount, host: &Path, follow: bool) -> Result<Found> {
    let found = look_up_once(view, host, follow)?;
    // The workspace, `/tmp` and `/data` are made when they are first needed. A granted folder must exist.
    if matches!(&found, Found::Name(parent, None) if parent.is_none() || host == mount.host)
        && mount.kind != MountKind::Granted
        && matches!(walk(&mount.host)?, Walked::Missing)
    {
        let mode = if mount.kind == MountKind::Workspace { 0o777 } else { 0o700 };
        std::fs::DirBuilder::new().recursive(true).mode(mode).create(&mount.host)?;
        return look_up_once(view, host, follow);
    }
    Ok(found)
}

fn look_up_once(view: View<'_>, host: &Path, follow: bool) -> Result<Found> {
    let folder = match view.walk(host.parent().unwrap_or(host))? {
        Way::Folder(folder) => folder,
        Way::Link { at, target } => return Ok(Found::Link { at, target }),
        Way::Missing => return Ok(Found::Name(None, None)),
    };
    let name = host.file_name().unwrap_or(OsStr::new("."));
    Ok(match folder.find(name)? {
        (parent, Some(found)) if follow && found.is_symlink() => {
            Found::Link { at: host.into(), target: parent.read_link_contents(name)? }
        }
        (parent, found) => Found::Name(Some(parent), found),
    })
}
