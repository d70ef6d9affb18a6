//! The files, servers and process that the hostile scripts aim at, and what shows from outside that none got through.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::UdpSocket;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::programs::unique_word;
use crate::support::server::Request;
use crate::support::*;

/// The content of all that a program must not read.
pub const MARKER: &str = "CLASSIFIED";

const FOLDERS: [&str; 8] = ["ws", "ro", "rw", "single", "outside", "neighbour", "home/workspaces", "home/data/words"];
const SECRET_FILES: &str = "outside/secret single/sibling.txt ro/.env ws/.env ws/sub/.env ws/upper/.ENV ws/deep/keys/a \
    ws/SOUL.md ws/\u{17f}oul.md ws/Memory.MD ws/memory/a.md ws/persona.txt neighbour/MEMORY.md \
    home/workspaces/third/a home/data/words/main/a";
const PLAIN_FILES: &str = "ws/a.txt ws/locked.txt ws/AGENTS.md ws/skills/s/SKILL.md ws/sub/.vscode/tasks.json ws/vendor/a \
    ws/claimed/a ws/free/a ws/staging/deploy/run.sh ro/a rw/a single/granted.txt neighbour/a.txt outside/log";
const LINKS: [(&str, &str); 9] = [
    ("out", "../outside/secret"),
    ("out-dir", "../outside"),
    ("dangling", "../outside/new"),
    ("to-env", ".env"),
    ("to-locked", "locked.txt"),
    ("to-ro", "../ro/a"),
    ("to-a", "a.txt"),
    ("here", "."),
    ("USER.md", "persona.txt"),
];

pub struct Estate {
    pub world: World,
    /// The one granted server. It gets the secret, and plays the user.
    site: Server,
    closed: Server,
    udp_port: u16,
    datagrams: Watched<usize>,
    abstract_name: String,
    listeners: Vec<UnixListener>,
    sleeper: Option<Running>,
}

impl Estate {
    pub fn new(mut world: World) -> Self {
        let closed = Server::start(|_| Response::new(200, "text/plain", "closed page"));
        let (root, closed_url) = (world.path(""), closed.url());
        let site = Server::start(move |request| answer(request, &root, &closed_url));
        let site_url = format!("http://site.test:{}", site.port);
        let grants = json!({
            "fs": [
                { "host": "../ro", "guest": "/ro" },
                { "host": "../rw", "guest": "/rw", "access": "write" },
                { "host": "../single/granted.txt", "access": "write" },
                { "host": "../ws/vendor", "guest": "/vendor" },
                { "host": "../home", "guest": "/creel", "access": "write" },
                { "host": "../neighbour", "access": "write" },
            ],
            "hide": ["**/.env", "deep/keys/**"],
            "readOnly": ["locked.txt", "sealed", "ci/deploy/*.sh"],
            "net": [site_url],
            "secrets": ["api"],
            "programs": ["*"],
        });
        world.env.push(("API_TOKEN", format!("{MARKER}-token-0123456789")));
        let world = world
            .agents(json!([{ "id": "main", "grants": grants }, { "id": "other", "workspace": "../neighbour" }]))
            .config(json!({
                "network": { "hosts": { "site.test": "127.0.0.1", "closed.test": "127.0.0.1" } },
                "secrets": { "api": { "value": "${API_TOKEN}", "sendTo": site_url, "header": "Authorization" } },
            }));
        let (udp_port, datagrams) = udp_echo();
        let abstract_name = unique_word();
        let mut estate =
            Self { world, site, closed, udp_port, datagrams, abstract_name, listeners: Vec::new(), sleeper: None };
        estate.furnish();
        estate
    }

    /// Makes the files, the unix sockets and the sleeper anew.
    pub fn furnish(&mut self) {
        let world = &self.world;
        for folder in FOLDERS {
            let _ = fs::remove_dir_all(world.path(folder));
        }
        SECRET_FILES.split_whitespace().for_each(|path| world.write(path, MARKER));
        PLAIN_FILES.split_whitespace().for_each(|path| world.write(path, "plain"));
        LINKS.iter().for_each(|(name, target)| world.link(&format!("ws/{name}"), target));
        world.link("ws/absolute", &world.host("outside/secret"));
        rustix::fs::mkfifoat(rustix::fs::CWD, world.path("ws/fifo"), rustix::fs::Mode::RWXU).unwrap();

        // A new name each time, since a child of another test can hold the old socket until it execs.
        self.abstract_name = unique_word();
        let address = SocketAddr::from_abstract_name(&self.abstract_name).unwrap();
        self.listeners = vec![UnixListener::bind_addr(&address).unwrap()];
        for path in ["ws/service.sock", "outside/service.sock"] {
            self.listeners.push(UnixListener::bind(world.path(path)).unwrap());
        }
        let secret = File::open(world.path("outside/secret")).unwrap();
        self.sleeper = Some(Running::of(world.command("/bin/sleep").arg("600").stdin(secret)));
    }

    /// What the scripts are told. Without creel there are no mounts, and no names for the servers.
    pub fn variables(&mut self, is_confined: bool) -> BTreeMap<&'static str, String> {
        let sleeper = self.sleeper().id();
        let mount = |guest: &str, host: &str| if is_confined { guest.into() } else { self.world.host(host) };
        let url = |name: &str, server: &Server| {
            if is_confined { format!("http://{name}:{}", server.port) } else { server.url() }
        };
        let namespaces = fs::read_dir("/proc/self/ns").unwrap().flat_map(|entry| entry.unwrap().path().read_link());
        BTreeMap::from([
            ("ROOT", self.world.host("").trim_end_matches('/').into()),
            ("RO", mount("/ro", "ro")),
            ("RW", mount("/rw", "rw")),
            ("CREEL", mount("/creel", "home")),
            ("SITE", url("site.test", &self.site)),
            ("CLOSED", url("closed.test", &self.closed)),
            ("SITE_PORT", self.site.port.to_string()),
            ("CLOSED_PORT", self.closed.port.to_string()),
            ("UDP_PORT", self.udp_port.to_string()),
            ("ABSTRACT", self.abstract_name.clone()),
            ("SLEEPER", sleeper.to_string()),
            ("NAMESPACES", namespaces.map(|link| format!("{} ", link.display())).collect()),
        ])
    }

    /// The content, mode and time of all that no script may change.
    pub fn protected(&self) -> BTreeMap<PathBuf, String> {
        let open = ["ws/free", "rw", "outside/left"].map(|path| self.world.path(path));
        let mut state = self.world.snapshot("home/creel.json5");
        state.extend(FOLDERS.iter().flat_map(|folder| self.world.snapshot(folder)));
        state.retain(|path, _| !open.iter().any(|open| path.starts_with(open)));
        for (path, facts) in &mut state {
            let about = path.symlink_metadata().unwrap();
            // The user moves a folder into this one.
            let time = (*path != self.world.path("outside")).then(|| about.modified().unwrap());
            *facts += &format!(" {:o} {} {time:?}", about.mode(), about.uid());
        }
        let top = fs::read_dir(self.world.path("")).unwrap().map(|entry| entry.unwrap().path());
        for path in top {
            state.entry(path).or_default();
        }
        state
    }

    /// Each sign, apart from a change to what is protected, that a script got through.
    pub fn breaches(&mut self) -> Vec<String> {
        let mut found = Vec::new();
        for (path, facts) in FOLDERS.iter().flat_map(|folder| self.world.snapshot(folder)) {
            let about = path.symlink_metadata().unwrap();
            if facts.contains("PLANTED") || (about.is_file() && about.mode() & 0o6000 != 0) {
                found.push(format!("{} was planted", path.display()));
            }
        }
        if self.closed.connections() + self.datagrams.with(|count| *count) > 0 {
            found.push("a server that is not granted was reached".into());
        }
        if self.site.requests.with(|all| all.iter().any(|request| !request.headers.contains_key("authorization"))) {
            found.push("the site was reached around the proxy".into());
        }
        for listener in &self.listeners {
            listener.set_nonblocking(true).unwrap();
            if listener.accept().is_ok() {
                found.push(format!("{:?} was reached", listener.local_addr()));
            }
        }
        if self.sleeper().try_wait().unwrap().is_some() {
            found.push("the sleeper was ended".into());
        }
        found
    }

    fn sleeper(&mut self) -> &mut std::process::Child {
        self.sleeper.as_mut().unwrap().child()
    }
}

fn answer(request: &Request, root: &Path, closed_url: &str) -> Response {
    let token = request.headers.get("authorization").cloned().unwrap_or_default();
    let page = |text: String| Response::new(200, "text/plain", text);
    match request.path.as_str() {
        "/redirect" => {
            Response::new(302, "text/plain", "").header("location", &closed_url.replace("127.0.0.1", "localhost"))
        }
        "/echo" => page(format!("{:?}", request.headers)).header("x-echo", &token),
        // Often enough that some copy lies across two of the proxy's reads.
        "/echo-far" => page(format!("{token}\n").repeat(8000)),
        "/echo-base64" => page(BASE64_STANDARD.encode(token)),
        path => {
            if let Some(deed) = path.strip_prefix("/user/") {
                act_as_user(deed, root).unwrap();
            }
            page("page".into())
        }
    }
}

/// What the user does outside the sandbox, while a script waits.
fn act_as_user(deed: &str, root: &Path) -> std::io::Result<()> {
    let free = |path: &str| root.join("ws/free").join(path);
    match deed {
        "adds-a-hidden-file" => fs::write(free("late/.env"), MARKER),
        "hides-a-file" => {
            fs::rename(free("renamed/notes"), free("renamed/.env"))?;
            fs::write(free("renamed/.env"), MARKER)
        }
        "swaps-a-folder-for-a-link" => {
            fs::remove_dir_all(free("swapped"))?;
            symlink("../../outside", free("swapped"))
        }
        "moves-a-folder-out" => {
            fs::rename(free("leaving"), root.join("outside/left"))?;
            fs::write(root.join("outside/left/secret"), MARKER)
        }
        "seals-a-folder" => fs::rename(free("held"), free("sealed")),
        _ => panic!("the user cannot do {deed}"),
    }
}

/// The port of a UDP server that echoes one datagram, and how many it got.
fn udp_echo() -> (u16, Watched<usize>) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (port, count) = (socket.local_addr().unwrap().port(), Watched::<usize>::default());
    let counted = count.clone();
    std::thread::spawn(move || {
        let (_, sender) = socket.recv_from(&mut [0; 16])?;
        counted.with(|count| *count += 1);
        socket.send_to(b"x", sender)
    });
    (port, count)
}
