//! An HTTPS git server that wants a token: `git http-backend`, run as a CGI program.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::server::Request;
use crate::support::*;

/// Serves `blog.git`, which it makes in `root` with one commit. Each answer repeats the token in a header.
pub fn start(name: &str, root: &Path, token: &str) -> Server {
    let repository = root.join("blog.git");
    std::fs::create_dir_all(&repository).unwrap();
    git(&repository, &["init", "--bare", "--initial-branch=main"]);
    let tree = git(&repository, &["mktree"]);
    let commit =
        git(&repository, &["-c", "user.name=A", "-c", "user.email=a@b", "commit-tree", "-mBegin", tree.trim()]);
    git(&repository, &["update-ref", "refs/heads/main", commit.trim()]);

    let (root, wanted) = (root.to_owned(), format!("Bearer {token}"));
    Server::start_tls(name, move |request| {
        if request.headers.get("authorization") != Some(&wanted) {
            return Response::new(401, "text/plain", "A token is needed").header("www-authenticate", "Bearer");
        }
        backend(&root, request).header("x-authorized-as", &wanted)
    })
}

/// Runs the machine's git outside any sandbox, and returns its stdout.
pub fn git(folder: &Path, arguments: &[&str]) -> String {
    let ran = plain_git(folder).args(arguments).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    String::from_utf8(ran.stdout).unwrap()
}

fn plain_git(folder: &Path) -> Command {
    let mut command = Command::new("/usr/bin/git");
    command.env_clear().current_dir(folder);
    command
}

fn backend(root: &Path, request: &Request) -> Response {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let header = |name: &str| request.headers.get(name).map_or("", String::as_str);
    let mut command = plain_git(root);
    command.arg("http-backend").env("GIT_PROJECT_ROOT", root).stdin(Stdio::piped()).stdout(Stdio::piped());
    command.envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        // The backend takes a push only from a named user.
        ("REMOTE_USER", "writer"),
        ("REQUEST_METHOD", &request.method),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(&request.bytes).unwrap();
    let printed = child.wait_with_output().unwrap().stdout;

    let head_length = printed.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
    let mut response = Response { status: 200, body: printed[head_length + 4..].into(), ..Response::default() };
    for line in std::str::from_utf8(&printed[..head_length]).unwrap().lines() {
        match line.split_once(": ").unwrap() {
            ("Status", status) => response.status = status[..3].parse().unwrap(),
            (name, value) => response = response.header(name, value),
        }
    }
    response
}
