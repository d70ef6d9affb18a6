//! Clients and servers that need more than the usual variables to use a compartment's network.

use crate::support::server::tls;
use crate::support::*;

#[test]
fn java_reaches_a_granted_site_over_https() {
    let server = Server::start_tls("site.test", |_| Response::new(200, "text/plain", "reached"));
    let site = format!("https://site.test:{}", server.port);
    let mut world = World::new().programs(&["*"]).defaults(json!({ "grants": { "net": [site] } }));
    world = world.config(json!({ "network": { "hosts": { "site.test": "127.0.0.1" } } }));
    world.write("authority.pem", tls::authority_pem());
    world.env.push(("SSL_CERT_FILE", world.host("authority.pem")));
    let fetch = "new java.net.URL(words[0]).openStream().transferTo(System.out);";
    world.write(
        "ws/Get.java",
        format!("class Get {{ public static void main(String[] words) throws Exception {{ {fetch} }} }}"),
    );
    let list = "keytool -list -keystore /etc/ssl/certs/java/cacerts -storepass changeit";
    holds(&world.exec(&format!("java Get.java {site} && {list}")).ok(), &["reached", "contains 1 entry"]);
}

#[test]
fn a_program_reaches_its_own_server_on_port_80() {
    let script = "
import http.server, threading, urllib.request
server = http.server.HTTPServer(('127.0.0.1', 80), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(urllib.request.urlopen('http://localhost/').status, urllib.request.proxy_bypass('[::1]:80'))";
    let world = World::new().programs(&["*"]);
    world.write("ws/own.py", script);
    assert_eq!(world.exec("python3 own.py").ok(), "200 True\n");
}
