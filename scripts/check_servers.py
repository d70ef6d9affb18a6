#!/usr/bin/env python3
"""Follows docs/servers.md with real packages from npm and PyPI, and a real browser.

Usage: scripts/check_servers.py [npx] [uvx] [browser]
It needs both registries, openssl and Debian's Chromium. CREEL names the binary; the default is the release build.
"""

import base64
import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

CREEL = str(Path(os.environ.get("CREEL", Path(__file__).parent.parent / "target/release/creel")).resolve())
FORM = b'<title>Form</title><form action="/sent"><label>Name <input id="name" name="name"></label><button>Send</button>'
BROWSER = """npx -y @playwright/mcp --headless --isolated --no-sandbox --ignore-https-errors
    --executable-path /usr/lib/chromium/chromium --output-dir /tmp/browser"""


def creel(*arguments: str) -> None:
    subprocess.run([CREEL, *arguments], check=True, stdout=subprocess.DEVNULL)


def install(name: str, flags: str, command: str) -> None:
    creel(
        "plugin", "install", "--mcp", "--yes", "--agent", "main", "--name", name, *flags.split(), "--", *command.split()
    )


class Session:
    """The calls of one `creel mcp`, which share their servers."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "check", "version": "1"}}
        self.ask("initialize", hello)
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=process.stdin, flush=True)

    def ask(self, method: str, params: object) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        assert self.process.stdout
        return json.loads(self.process.stdout.readline())["result"]

    def expect(self, words: str, tool: str, **arguments: object) -> Any:
        result = self.ask("tools/call", {"name": tool, "arguments": arguments})
        if words not in json.dumps(result):
            sys.exit(f"FAILED: {tool} should give {words!r}, and gave: {json.dumps(result)[:4000]}")
        return result


@contextmanager
def session(**variables: str) -> Iterator[Session]:
    pipe, env = subprocess.PIPE, {**os.environ, **variables}
    with subprocess.Popen([CREEL, "mcp"], stdin=pipe, stdout=pipe, text=True, env=env) as process:
        yield Session(process)


def start_site(tls: ssl.SSLContext | None = None) -> tuple[int, list[str]]:
    """Serves the form on loopback. Returns its port, and the paths that it is asked for."""
    paths: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            paths.append(self.path)
            page = b"<title>Thanks</title>Thanks" if self.path.startswith("/sent") else FORM
            self.send_response(200)
            self.send_header("content-length", str(len(page)))
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(page)

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port, paths


def certificate(file: str) -> ssl.SSLContext:
    """Writes a self-signed certificate for site.test."""
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=site.test -addext subjectAltName=DNS:site.test"
    options += f" -addext basicConstraints=CA:false -keyout {file}.key -out {file}"
    subprocess.run(["openssl", "req", *options.split()], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file, f"{file}.key")
    return tls


def check_npx() -> None:
    Path("workspace/notes.txt").write_text("one two three")
    install("notes", "--write .", "npx -y @modelcontextprotocol/server-filesystem /workspace")
    with session() as calls:
        calls.expect("one two three", "notes_read_text_file", path="/workspace/notes.txt")


def check_uvx() -> None:
    subprocess.run(["git", "init", "--quiet", "--initial-branch=trunk", "workspace"], check=True)
    install("git", "--write .", "uvx mcp-server-git --repository /workspace")
    with session() as calls:
        calls.expect("On branch trunk", "git_git_status", repo_path="/workspace")


def check_browser() -> None:
    (port, paths), (other_port, other_paths) = start_site(), start_site()
    trusted_port, _ = start_site(certificate("trusted.pem"))
    forged_port, forged_paths = start_site(certificate("forged.pem"))
    site, trusted, forged = f"http://site.test:{port}", *(f"https://site.test:{p}" for p in (trusted_port, forged_port))
    install(
        "chromium",
        "--net * --write /tmp --env no_proxy=localhost,update.googleapis.com,content-autofill.googleapis.com",
        BROWSER,
    )
    for granted in [site, trusted, forged]:
        creel("grant", "net", granted)
    with session(SSL_CERT_FILE="trusted.pem", SSL_CERT_DIR="") as calls:
        calls.expect("Page Title: Form", "chromium_browser_navigate", url=site)
        calls.expect("Page Title: Thanks", "chromium_browser_type", target="#name", text="Ada", submit=True)
        assert "/sent?name=Ada" in paths, paths
        shot = calls.expect("image/png", "chromium_browser_take_screenshot", type="png", scale="css")
        picture = next(block for block in shot["content"] if block["type"] == "image")
        assert base64.b64decode(picture["data"]).startswith(b"\x89PNG")
        other = f"http://other.test:{other_port}/"
        calls.expect(f"refused: GET {other}", "chromium_browser_navigate", url=other)
        calls.expect("Page Title: Form", "chromium_browser_navigate", url=trusted)
        # The browser accepts any certificate, but the proxy does not.
        calls.expect("invalid peer certificate", "chromium_browser_navigate", url=forged)
    assert not other_paths and not forged_paths, (other_paths, forged_paths)


def main(parts: list[str]) -> None:
    checks = {"npx": check_npx, "uvx": check_uvx, "browser": check_browser}
    hosts = {"site.test": "127.0.0.1", "other.test": "127.0.0.1"}
    config = {"agents": {"defaults": {"workspace": "../workspace"}}, "network": {"hosts": hosts}}
    for part in parts or checks:
        # Not in /tmp, which means something else to a confined program.
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            os.chdir(scratch)
            os.environ["CREEL_HOME"] = f"{scratch}/home"
            for folder in ["home", "workspace"]:
                os.mkdir(folder)
            Path("home/creel.json5").write_text(json.dumps(config))
            checks[part]()
        print(f"ok: {part}")


if __name__ == "__main__":
    main(sys.argv[1:])
