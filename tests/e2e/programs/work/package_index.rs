//! A Python package index over HTTPS, with one wheel.

use sha2::{Digest, Sha256};

use crate::support::*;

const WHEEL: &str = "linkfinder-1.0-py3-none-any.whl";

const FILES: [(&str, &str); 3] = [
    ("linkfinder/__init__.py", "import re\n\ndef links(page):\n    return re.findall('href=\"(.*?)\"', page)\n"),
    ("linkfinder-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: linkfinder\nVersion: 1.0\n"),
    ("linkfinder-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
];

/// Builds `linkfinder` in `world`, outside the workspace, and serves it below `/simple`.
pub fn start(name: &str, world: &World) -> Server {
    for (path, content) in FILES {
        world.write(&format!("wheel/{path}"), content);
    }
    world.write("wheel/linkfinder-1.0.dist-info/RECORD", FILES.map(|(path, _)| format!("{path},,\n")).concat());
    let mut zip = world.command("/usr/bin/python3");
    zip.args(["-m", "zipfile", "-c", WHEEL, "wheel/linkfinder", "wheel/linkfinder-1.0.dist-info"]);
    Running::of(&mut zip).finish().ok();
    let wheel = std::fs::read(world.path(WHEEL)).unwrap();

    // pip checks the digest, so the wheel must pass the proxy unchanged.
    let page = format!(r#"<!DOCTYPE html><a href="/{WHEEL}#sha256={:x}">{WHEEL}</a>"#, Sha256::digest(&wheel));
    Server::start_tls(name, move |request| match &request.path[1..] {
        "simple/linkfinder/" => Response::new(200, "text/html", page.clone()),
        WHEEL => Response::new(200, "application/octet-stream", wheel.clone()),
        _ => Response::new(404, "text/plain", "no such package"),
    })
}
