//! A real Chromium, through chromedriver.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::gateway::{collect, read_reply};
use super::server::PATIENCE;
use super::{Running, Value, World, holds, json};

pub struct Browser {
    _driver: Running,
    port: u16,
    session: String,
}

/// `None` if it exits instead. It finds a free port for one IP version, and another test may hold that for the other.
fn start_driver(world: &World) -> Option<(Running, u16)> {
    let mut driver =
        Running::of(Command::new("chromedriver").arg("--port=0").env("HOME", world.path("")).stdout(Stdio::piped()));
    let mut log = BufReader::new(driver.child().stdout.take().unwrap());
    let port_in = |line: String| line.split_once("successfully on port ")?.1.trim_end_matches('.').parse().ok();
    let port = (&mut log).lines().map_while(Result::ok).find_map(port_in)?;
    // The driver must not block on a full pipe.
    collect(log);
    Some((driver, port))
}

impl Browser {
    pub fn start(world: &World) -> Self {
        let (driver, port) = (0..10).find_map(|_| start_driver(world)).expect("chromedriver does not start");
        let mut browser = Self { _driver: driver, port, session: "/session".into() };
        // No name resolves, so Chromium can reach nothing but the gateway.
        let args = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted = json!({ "goog:chromeOptions": { "args": args }, "goog:loggingPrefs": { "browser": "ALL" } });
        let opened = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session = format!("/session/{}", opened["sessionId"].as_str().unwrap());
        browser
    }

    fn send(&self, method: &str, path: &str, body: &str) -> std::io::Result<super::gateway::Reply> {
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", self.port))?;
        write!(
            stream,
            "{method} {}{path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}",
            self.session,
            body.len()
        )?;
        read_reply(BufReader::new(stream))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.send("POST", path, &body.to_string()).unwrap().json(200)["value"].take()
    }

    pub fn script(&self, code: &str) -> Value {
        self.post("/execute/sync", json!({ "script": code, "args": [] }))
    }

    /// The text that is visible in an element.
    pub fn text(&self, selector: &str) -> String {
        let code =
            format!("const e = document.querySelector({selector:?}); return e?.checkVisibility() ? e.innerText : ''");
        self.script(&code).as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, words: &str) {
        let began = Instant::now();
        while !self.text(selector).contains(words) && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(20));
        }
        holds(&self.text(selector), &[words]);
    }

    #[track_caller]
    fn element(&self, xpath: &str) -> String {
        let found = self.post("/element", json!({ "using": "xpath", "value": xpath }));
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    /// Presses Enter on the button that begins with `label`.
    #[track_caller]
    pub fn press(&self, label: &str) {
        self.post(
            &(self.element(&format!("//button[starts-with(., '{label}')]")) + "/value"),
            json!({ "text": "\u{e007}" }),
        );
    }

    /// Types into a field, and presses Enter.
    #[track_caller]
    pub fn enter(&self, id: &str, text: &str) {
        self.post(
            &(self.element(&format!("//*[@id='{id}']")) + "/value"),
            json!({ "text": format!("{text}\u{e007}") }),
        );
    }

    pub fn emulate(&self, width: u32, height: u32, scheme: &str) {
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600 });
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        for (command, params) in
            [("Emulation.setDeviceMetricsOverride", metrics), ("Emulation.setEmulatedMedia", media)]
        {
            self.post("/goog/cdp/execute", json!({ "cmd": command, "params": params }));
        }
    }

    /// Saved in `target/tmp`, for people to look at.
    pub fn screenshot(&self, name: &str) {
        use base64::Engine;
        let picture = self.send("GET", "/screenshot", "").unwrap().json(200)["value"].take();
        let bytes = base64::engine::general_purpose::STANDARD.decode(picture.as_str().unwrap()).unwrap();
        std::fs::write(format!("{}/console-{name}.png", env!("CARGO_TARGET_TMPDIR")), bytes).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.send("DELETE", "", "");
    }
}
