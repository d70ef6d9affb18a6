//! What programs see besides their mounts: mount points for the system folders, and a small `/etc`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::path::{GuestPath, PROGRAM_HOME, SYSTEM_FOLDERS, within};
use creel_grants::Permit;
use creel_sandbox::fs::trail;

use crate::environment::{CERTIFICATES, HOST_NAME, TMPDIR, USER_ID, USER_NAME};
use crate::{git_config, java};

/// The files and folders of the machine's `/etc` that programs need in order to run.
const COPIED: [&str; 18] = [
    "alternatives",
    "crypto-policies",
    "debian_version",
    "fonts",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "locale.alias",
    "localtime",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "os-release",
    "protocols",
    "services",
    "ssl/openssl.cnf",
    "terminfo",
    "timezone",
];
/// Prefixes of the folders in `/etc` whose names end in a version.
const COPIED_BY_PREFIX: [&str; 2] = ["java-", "python3"];
/// What bubblewrap puts in `/dev`, apart from `/dev/tty`, which leads nowhere.
const WRITABLE_DEVICES: [&str; 12] = [
    "/dev/fd",
    "/dev/full",
    "/dev/null",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/random",
    "/dev/shm",
    "/dev/stderr",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/urandom",
    "/dev/zero",
];
/// A package manager makes or replaces a name in one of these, such as `ld.so.cache`.
const CHANGED_BY_INSTALLING: [&str; 2] = ["/etc", "/etc/alternatives"];
const MAX_COPIED_BYTES: u64 = 1 << 20;
const MAX_COPIED_ENTRIES: usize = 5000;
/// Where programs that ignore `SSL_CERT_FILE` look for the certificate authorities to trust.
const CERTIFICATE_FILES: [&str; 3] = [CERTIFICATES, "/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt"];

#[derive(PartialEq)]
pub(crate) enum Entry {
    /// An empty folder that something is mounted on. It exists whatever is granted.
    MountPoint,
    /// A parent folder of other entries, or a system folder that the view mirrors.
    Folder,
    Link(PathBuf),
    File(Arc<[u8]>),
}

/// Read-only entries, as the machine was at one time.
pub(crate) struct SystemFiles {
    /// By whole path.
    entries: BTreeMap<PathBuf, Entry>,
    installed: Installed,
    certificate: String,
    mirrored: Vec<&'static str>,
}

/// The times at which the folders in `CHANGED_BY_INSTALLING` last changed.
type Installed = [Option<(i64, i64)>; 2];

fn installed_now() -> Installed {
    CHANGED_BY_INSTALLING.map(|folder| std::fs::metadata(folder).ok().map(|found| (found.ctime(), found.ctime_nsec())))
}

impl SystemFiles {
    /// The view serves the system folders in `mirrored` itself, so those are no mount points.
    pub fn new(permit: &Permit, certificate: &str, mirrored: &[&'static str]) -> Self {
        let mut files = Self {
            entries: BTreeMap::new(),
            installed: installed_now(),
            certificate: certificate.into(),
            mirrored: mirrored.into(),
        };
        for folder in ["/proc", "/dev", TMPDIR] {
            files.add(Path::new(folder), Entry::MountPoint);
        }
        for folder in SYSTEM_FOLDERS.into_iter().filter(|folder| Path::new(folder).exists()) {
            let real = if mirrored.contains(&folder) { Entry::Folder } else { Entry::MountPoint };
            files.add(Path::new(folder), std::fs::read_link(folder).map_or(real, Entry::Link));
        }
        files.copy_etc(permit);
        let made = [
            ("/etc/passwd", format!("{USER_NAME}:x:{USER_ID}:{USER_ID}::{PROGRAM_HOME}:/bin/bash\n")),
            ("/etc/group", format!("{USER_NAME}:x:{USER_ID}:\n")),
            ("/etc/hosts", format!("127.0.0.1 localhost {HOST_NAME}\n::1 ip6-localhost\n")),
            ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n".into()),
        ];
        for (path, text) in made
            .into_iter()
            .chain(git_config::files(permit))
            .chain(CERTIFICATE_FILES.map(|path| (path, certificate.into())))
        {
            files.add(Path::new(path), Entry::File(text.into_bytes().into()));
        }
        files.add(Path::new(java::TRUST_STORE), Entry::File(java::trust_store(certificate).into()));
        files
    }

    /// New ones, if something may have been installed since these were made.
    pub fn renewed(&self, permit: &Permit) -> Option<Self> {
        (installed_now() != self.installed).then(|| Self::new(permit, &self.certificate, &self.mirrored))
    }

    pub fn paths_that_differ<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a PathBuf> {
        self.entries.keys().chain(other.entries.keys()).filter(|path| self.get(path) != other.get(path))
    }

    pub fn get(&self, path: &Path) -> Option<&Entry> {
        self.entries.get(path)
    }

    pub fn list(&self, folder: &Path) -> Vec<(OsString, &Entry)> {
        let below = self.entries.range(folder.to_path_buf()..).take_while(|(path, _)| within(path, folder));
        let inside = below.filter(|(path, _)| path.parent() == Some(folder));
        inside.filter_map(|(path, entry)| Some((path.file_name()?.into(), entry))).collect()
    }

    fn add(&mut self, path: &Path, entry: Entry) {
        for folder in path.ancestors().skip(1) {
            if self.entries.contains_key(folder) {
                break;
            }
            self.entries.insert(folder.into(), Entry::Folder);
        }
        self.entries.insert(path.into(), entry);
    }

    fn copy_etc(&mut self, permit: &Permit) {
        let (etc, private) = (Path::new("/etc"), permit.private_places());
        let has_prefix = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            COPIED_BY_PREFIX.iter().any(|prefix| name.starts_with(prefix))
        };
        let mut pending: Vec<PathBuf> = entries_of(etc).filter(has_prefix).collect();
        pending.extend(COPIED.map(|name| etc.join(name)));
        while let Some(path) = pending.pop()
            && self.entries.len() < MAX_COPIED_ENTRIES
        {
            let Ok(found) = path.symlink_metadata() else { continue };
            let is_public = found.mode() & 0o004 != 0 && !private.iter().any(|place| within(&path, place));
            if !is_public || permit.hides(&path) {
                continue;
            }
            if found.is_dir() {
                pending.extend(entries_of(&path));
            } else if let Ok(target) = std::fs::read_link(&path) {
                self.add(&path, Entry::Link(target));
            } else if found.is_file()
                && found.len() <= MAX_COPIED_BYTES
                && let Ok(content) = std::fs::read(&path)
            {
                self.add(&path, Entry::File(content.into()));
            }
        }
    }
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Whether every compartment has its own `path`, which a program may use without a grant.
pub fn needs_no_grant(permit: &Permit, path: &Path, is_write: bool) -> bool {
    let lies_in = |folders: &[&str]| folders.iter().any(|folder| within(path, Path::new(folder)));
    if lies_in(&[TMPDIR]) || lies_in(&WRITABLE_DEVICES) {
        return true;
    }
    !is_write
        && (path == Path::new("/dev")
            || (lies_in(&["/proc"]) && !lies_in(&["/proc/1"]))
            || is_its_own_in_etc(permit, path))
}

/// Whether programs find something else at `path` than what a grant puts there.
pub fn is_the_sandboxs_own(permit: &Permit, path: &Path) -> bool {
    let lies_in = |folder: &&str| within(path, Path::new(folder));
    // A system folder such as `/bin` may be a link, which programs follow.
    let is_led_elsewhere = || {
        let granted = permit.mounts().locate(&GuestPath::new(path));
        SYSTEM_FOLDERS.into_iter().filter(lies_in).any(|folder| Path::new(folder).is_symlink())
            && granted.is_some_and(|(_, host)| trail(&host).real != trail(path).real)
    };
    ["/dev", "/proc", TMPDIR].iter().any(lies_in) || is_its_own_in_etc(permit, path) || is_led_elsewhere()
}

fn is_its_own_in_etc(permit: &Permit, path: &Path) -> bool {
    within(path, Path::new("/etc")) && SystemFiles::new(permit, "", &[]).get(path).is_some()
}
