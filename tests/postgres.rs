//! A real PostgreSQL server on loopback, for the store's tests and the end-to-end ones.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// The user `guarded` needs a password, and `encrypted` needs TLS.
const ACCESS: &str = "host all guarded 127.0.0.1/32 scram-sha-256\nhostnossl all encrypted 127.0.0.1/32 reject\n\
                      host all all 127.0.0.1/32 trust\n";

pub struct Postgres {
    pub port: u16,
    pub folder: PathBuf,
    /// Stops the server and removes its folder when its input closes, however the tests end.
    janitor: Child,
    stores: AtomicU32,
}

impl Postgres {
    /// For tests that leave the server as it is.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(|| Postgres::start("fsync = off"));
        &SHARED
    }

    /// `settings` are lines of postgresql.conf.
    pub fn start(settings: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("creel-postgres").tempdir_in("/var/tmp").unwrap().keep();
        if is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut janitor = as_its_user(Path::new("/bin/sh"));
        janitor
            .args(["-c", "read _; \"$0\" stop -s -m immediate -D \"$1\"; rm -rf \"$1\""])
            .arg(program("pg_ctl"))
            .arg(&folder);
        let janitor =
            janitor.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut server = Self { port: 0, folder, janitor: janitor.unwrap(), stores: 0.into() };
        // Its collation is not the order of bytes, as on most real servers.
        let flags = "--no-sync --username creel --encoding UTF8 --locale C.UTF-8 --locale-provider icu --icu-locale en";
        succeed(as_its_user(&program("initdb")).args(flags.split(' ')).arg(&server.folder));
        server.write("pg_hba.conf", ACCESS);
        // Another process may take the port before the server does.
        for _ in 0..5 {
            server.port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let place = format!("listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = ''", server.port);
            server.write("postgresql.conf", &format!("{place}\nmax_connections = 200\n{settings}\n"));
            if server.control("start").output().unwrap().status.success() {
                return server;
            }
        }
        panic!("PostgreSQL did not start: {:?}", std::fs::read_to_string(server.folder.join("log")));
    }

    /// Writes a file in the server's folder, for its user alone.
    pub fn write(&self, name: &str, content: &str) {
        let (file, owner) = (self.folder.join(name), self.folder.metadata().unwrap());
        std::fs::write(&file, content).unwrap();
        chown(&file, Some(owner.uid()), Some(owner.gid())).unwrap();
        std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o600)).unwrap();
    }

    /// Ends it as a crash does.
    pub fn crash(&self) {
        succeed(self.control("stop").args(["-m", "immediate"]));
    }

    pub fn resume(&self) {
        succeed(&mut self.control("start"));
    }

    /// The URL of a new, empty store.
    pub fn new_store(&self) -> String {
        let schema = format!("store{}", self.stores.fetch_add(1, Ordering::Relaxed));
        let url = format!("postgres://creel@127.0.0.1:{}/postgres?options=-csearch_path%3D{schema}", self.port);
        psql(&url, &format!("CREATE SCHEMA {schema}"));
        url
    }

    fn control(&self, action: &str) -> Command {
        let mut command = as_its_user(&program("pg_ctl"));
        command.args([action, "--wait", "-D"]).arg(&self.folder).arg("-l").arg(self.folder.join("log"));
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        drop(self.janitor.stdin.take());
        let _ = self.janitor.wait();
    }
}

/// What `sql` gives in the store at `url`, a line for each row.
pub fn psql(url: &str, sql: &str) -> String {
    succeed(Command::new(program("psql")).args(["-XAtq", "-c", sql, url])).trim().into()
}

/// Debian keeps the server's programs off the `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut programs = versions.map(|version| version.path().join("bin").join(name));
    programs.find(|path| path.exists()).unwrap_or(name.into())
}

fn is_root() -> bool {
    std::fs::metadata("/proc/self").unwrap().uid() == 0
}

fn as_its_user(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir("/");
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let ran = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs PostgreSQL"));
    assert!(ran.status.success(), "{command:?}: {}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}
