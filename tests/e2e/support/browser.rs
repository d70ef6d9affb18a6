//! A real Chromium, through chromedriver.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::gateway::{collect, read_reply};
use super::server::PATIENCE;
use super::{Gateway, Running, Value, World, eventually, holds, json};

pub struct Browser {
    _driver: Running,
    port: u16,
    session: String,
    size: Cell<Size>,
}

/// A laptop is worked by its keyboard, and a phone by touch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Size {
    Laptop,
    Phone,
}

pub const ENTER: &str = "\u{e007}";

/// The first control in view whose name begins with `arguments[0]`. An open dialog hides the others.
const FIND_CONTROL: &str = "
    const nameOf = (control) => (control.ariaLabel ?? control.textContent).trim();
    const control = [...(document.querySelector('dialog[open]') ?? document).querySelectorAll(arguments[1])]
        .find((control) => control.checkVisibility() && !control.disabled && nameOf(control).startsWith(arguments[0]));
    control?.scrollIntoView({ block: 'center' });
    return control";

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
    /// Its profile lies in `world`.
    pub fn start(world: &World) -> Self {
        let (driver, port) = (0..10).find_map(|_| start_driver(world)).expect("chromedriver does not start");
        let mut browser = Self { _driver: driver, port, session: "/session".into(), size: Cell::new(Size::Laptop) };
        // No name resolves, so Chromium can reach nothing but the gateway.
        let args = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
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
    pub fn wait_until(&self, condition: &str) {
        eventually(|| self.script(&format!("return Boolean({condition})")) == true);
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.script(&format!("return document.querySelectorAll({selector:?}).length")).as_u64().unwrap()
    }

    /// Waits for the control, and tries again if the page replaces or covers it meanwhile.
    #[track_caller]
    fn act_on(&self, selector: &str, name: &str, action: &str, body: Value) {
        let began = Instant::now();
        loop {
            let found = self.post("/execute/sync", json!({ "script": FIND_CONTROL, "args": [name, selector] }));
            let id = found.as_object().and_then(|element| element.values().next()?.as_str());
            let reply = id.map(|id| self.send("POST", &format!("/element/{id}/{action}"), &body.to_string()).unwrap());
            if reply.as_ref().is_some_and(|reply| reply.status == 200) {
                return;
            }
            assert!(began.elapsed() < PATIENCE, "no {selector} {name:?}: {reply:?} in {}", self.text("body"));
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Works the link, button or line whose name begins with `name`.
    #[track_caller]
    pub fn press(&self, name: &str) {
        self.press_in("", name);
    }

    /// As [`Self::press`], within the element that `scope` selects.
    #[track_caller]
    pub fn press_in(&self, scope: &str, name: &str) {
        let controls = format!("{scope} :is(a, button, summary)");
        match self.size.get() {
            Size::Laptop => self.act_on(&controls, name, "value", json!({ "text": ENTER })),
            Size::Phone => self.act_on(&controls, name, "click", json!({})),
        }
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, keys: &str) {
        self.act_on(selector, "", "value", json!({ "text": keys }));
    }

    /// Presses each key, wherever the focus is.
    pub fn keys(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>() });
        self.post("/actions", json!({ "actions": [keyboard] }));
    }

    /// Chooses a file in an input that a button stands for.
    pub fn choose_file(&self, selector: &str, path: &str) {
        let found = self.post("/element", json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/value"), json!({ "text": path }));
    }

    /// Opens the console by the link that `creel serve` prints.
    pub fn sign_in(&self, gateway: &Gateway) {
        self.post("/url", json!({ "url": format!("{}/#token={}", gateway.url(), gateway.token) }));
        self.wait_until("document.querySelector('[data-link=live]')");
    }

    /// Goes to a place in the console, such as `sessions/main`.
    pub fn visit(&self, place: &str) {
        self.script(&format!("location.hash = {:?}", format!("#/{place}")));
    }

    pub fn size(&self) -> Size {
        self.size.get()
    }

    pub fn emulate(&self, size: Size, scheme: &str) {
        self.size.set(size);
        let is_phone = size == Size::Phone;
        let (width, height) = if is_phone { (390, 780) } else { (1360, 800) };
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_phone });
        // Drawing an animation would take much of a core.
        let wishes = [("prefers-color-scheme", scheme), ("prefers-reduced-motion", "reduce")];
        let media = json!({ "features": wishes.map(|(name, value)| json!({ "name": name, "value": value })) });
        for (command, params) in [
            ("Emulation.setDeviceMetricsOverride", metrics),
            ("Emulation.setTouchEmulationEnabled", json!({ "enabled": is_phone })),
            ("Emulation.setEmulatedMedia", media),
        ] {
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
