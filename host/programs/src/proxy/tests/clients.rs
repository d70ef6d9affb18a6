//! Real clients. The site speaks no TLS, so a client shows that it trusts the proxy by reading a refusal.

use tokio::process::Command;

use super::*;

/// What the program prints, on both streams.
async fn run(world: &World, program: &str, arguments: &[&str]) -> String {
    let authority = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&authority, world.proxy.certificate_pem()).unwrap();
    let mut command = Command::new(program);
    command.args(arguments).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/").kill_on_drop(true);
    command.envs(["http_proxy", "https_proxy"].map(|name| (name, world.pass.url())));
    command.envs(["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"].map(|name| (name, authority.path())));
    let output = in_time(command.output()).await.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[tokio::test]
async fn curl_trusts_the_proxy_for_a_name_and_for_an_address() {
    let world = World::new().await;
    for host in ["other.test", "127.0.0.1", "[::1]"] {
        let url = format!("https://{host}:{}/a", world.port);
        holds(&run(&world, "curl", &["-sS", &url]).await, &[&format!("refused: GET {url} ")]);
    }
}

#[tokio::test]
async fn git_trusts_the_proxy_and_shows_its_refusal() {
    let world = World::new().await;
    let origin = format!("https://other.test:{}", world.port);
    let printed = run(&world, "git", &["ls-remote", &format!("{origin}/a.git")]).await;
    holds(&printed, &["remote: refused: GET", &format!("creel grant --agent main net {origin}")]);
}

#[tokio::test]
async fn python_trusts_the_proxy_with_strict_checks() {
    let world = World::new().await;
    let script = "
import ssl, sys, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
try: urllib.request.urlopen(sys.argv[1], context=context)
except urllib.error.HTTPError as error: print(error.read())";
    let url = format!("https://other.test:{}/", world.port);
    holds(&run(&world, "python3", &["-c", script, &url]).await, &[&format!("refused: GET {url} ")]);
}

#[tokio::test]
async fn rustls_trusts_the_proxy_and_no_other_compartments() {
    let (world, other) = (World::new().await, World::new().await);
    let url = format!("https://other.test:{}/", world.port);
    let get = async |trusted: &World| {
        let authority = reqwest::Certificate::from_pem(trusted.proxy.certificate_pem().as_bytes()).unwrap();
        let client = reqwest::Client::builder().proxy(reqwest::Proxy::all(world.pass.url()).unwrap());
        client.tls_certs_only([authority]).build().unwrap().get(&url).send().await
    };
    holds(&get(&world).await.unwrap().text().await.unwrap(), &[&format!("refused: GET {url} ")]);
    assert!(get(&other).await.is_err());
}

#[tokio::test]
async fn a_client_that_does_not_trust_the_proxy_leaves_a_note() {
    let world = World::with(Bounds { connections: 1, ..Bounds::default() }, |_| {}).await;
    let script = "
import ssl, sys, urllib.request
urllib.request.urlopen(sys.argv[1], context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))";
    let url = format!("https://other.test:{}/", world.port);
    holds(&run(&world, "python3", &["-c", script, &url]).await, &["CERTIFICATE_VERIFY_FAILED"]);
    // The proxy allows one connection here, so it accepts the next only once it has finished with that one.
    world.tunnel("site.test").await;
    holds(&world.notes(), &["other.test", "must trust the certificate in $SSL_CERT_FILE"]);
}

#[tokio::test]
async fn curl_can_upload_after_asking_whether_to_continue() {
    let world = World::new().await;
    let url = world.url("/");
    let arguments = ["-sS", "--expect100-timeout", "60", "-H", "Expect: 100-continue", "-d", "payload", &url];
    let site = async {
        let (mut site, head) = world.accept().await;
        site.read_through("payload").await;
        site.write(OK).await;
        head
    };
    let (printed, head) = tokio::join!(run(&world, "curl", &arguments), site);
    assert_eq!(printed, "ok");
    lacks(&head, &["expect"]);
}
