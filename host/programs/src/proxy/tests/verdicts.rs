//! What is judged, what is refused, and what is passed on.

use super::*;

#[tokio::test]
async fn a_granted_request_is_sent_and_recorded_without_its_hop_headers() {
    let world = World::new().await;
    let headers = "host: other.test\r\nconnection: close, x-hop\r\nx-hop: 1\r\nproxy-authorization: a\r\nte: gzip\r\n\
                   x-http-method-override: DELETE\r\nx-kept: 1";
    let mut client = world.send(&format!("GET {} HTTP/1.1\r\n{headers}\r\n\r\n", world.url("/a?b"))).await;
    let answer = "HTTP/1.1 200 OK\r\nconnection: x-hop\r\nx-hop: 1\r\nproxy-authenticate: a\r\nx-kept: 1\r\n\
                  content-length: 2\r\n\r\nok";
    let sent = world.answer(answer).await;
    holds(&sent, &["GET /a?b HTTP/1.1", "host: site.test:", "x-kept: 1"]);
    lacks(&sent, &["other.test", "x-hop", "proxy-", "te: gzip", "DELETE", "content-length", "chunked"]);
    let received = client.rest().await.unwrap();
    holds(&received, &["200 OK", "x-kept: 1", "\r\n\r\nok"]);
    lacks(&received, &["x-hop", "proxy-"]);
    assert_eq!(world.footprint.take().requests, [format!("GET {}", world.url("/a"))].into());
}

#[tokio::test]
async fn a_refusal_is_a_403_in_the_refusals_own_words() {
    let world = World::new().await;
    let other = format!("http://other.test:{}", world.port);
    let mut client = world.send(&format!("GET {other}/ HTTP/1.1\r\nconnection: close\r\n\r\n")).await;
    let received = client.rest().await.unwrap();
    holds(&received, &["403 Forbidden", "text/plain", &format!("creel grant --agent main net {other}")]);
    assert_eq!(received.split_once("\r\n\r\n").unwrap().1, world.refusals());
    world.assert_site_is_untouched().await;
}

#[tokio::test]
async fn a_private_address_needs_a_rule_that_names_its_host() {
    let world =
        World::with(Bounds::default(), |config| grants(config)["net"].as_array_mut().unwrap().push("*".into())).await;
    for host in ["other.test", "127.0.0.1"] {
        let mut client = world.tunnel(host).await;
        client.write("GET / HTTP/1.1\r\nconnection: close\r\n\r\n").await;
        holds(&client.rest().await.unwrap(), &["403 Forbidden", "names its host exactly"]);
    }
    world.assert_site_is_untouched().await;
}

#[tokio::test]
async fn in_a_tunnel_only_its_target_says_where_a_request_goes() {
    let world = World::new().await;
    let naming = |host: &str| {
        let authority = format!("{host}:{}", world.port);
        format!("GET http://{authority}/a HTTP/1.1\r\nhost: {authority}\r\nconnection: close\r\n\r\n")
    };
    let mut client = world.tunnel("other.test").await;
    client.write(&naming("site.test")).await;
    holds(&client.rest().await.unwrap(), &["refused: GET http://other.test:"]);
    world.assert_site_is_untouched().await;

    // This client does not wait for the answer to its CONNECT.
    let mut client =
        world.send(&format!("CONNECT site.test:{} HTTP/1.1\r\n\r\n{}", world.port, naming("other.test"))).await;
    holds(&world.answer(OK).await, &["GET /a ", "host: site.test:"]);
    holds(&client.rest().await.unwrap(), &["\r\n\r\nok"]);
}

#[tokio::test]
async fn what_is_not_a_plain_http_request_is_refused_and_recorded() {
    let world = World::new().await;
    for (bytes, words) in [
        ("SSH-2.0-OpenSSH_9.2\r\n", "only by HTTP/1.1 and HTTPS"),
        ("\0\0\0\u{8}", "only by HTTP/1.1 and HTTPS"),
        ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "only by HTTP/1.1 and HTTPS"),
        ("GET / HTTP/1.1\r\nconnection: upgrade, close\r\nupgrade: websocket\r\n\r\n", "asks for an Upgrade"),
        ("CONNECT site.test:1 HTTP/1.1\r\nconnection: close\r\n\r\n", "inside a tunnel"),
        ("OPTIONS * HTTP/1.1\r\nconnection: close\r\n\r\n", "must start with /"),
    ] {
        let mut client = world.tunnel("site.test").await;
        client.write(bytes).await;
        holds(&client.rest().await.unwrap(), &["403 Forbidden", words]);
        holds(&world.refusals(), &[words]);
    }
    for (bytes, words) in [
        ("\u{5}\u{1}\0", "only by HTTP/1.1 and HTTPS"),
        ("GET / HTTP/1.1\r\nhost: site.test\r\nconnection: close\r\n\r\n", "must have a whole URL"),
    ] {
        holds(&world.send(bytes).await.rest().await.unwrap(), &["403 Forbidden", words]);
        holds(&world.refusals(), &[words]);
    }
    world.assert_site_is_untouched().await;
}

#[tokio::test]
async fn a_head_that_is_too_large_is_refused() {
    let world = World::new().await;
    for headers in [format!("a: {}\r\n", "a".repeat(65 << 10)), "a: a\r\n".repeat(201)] {
        let mut client = world.send(&format!("GET {} HTTP/1.1\r\n{headers}\r\n", world.url("/"))).await;
        holds(&client.rest().await.unwrap(), &["HTTP/1.1 431"]);
        holds(&world.refusals(), &["at most 200 headers in 64 KiB"]);
    }
    world.assert_site_is_untouched().await;
}

#[tokio::test]
async fn a_failure_upstream_is_a_502_and_a_note() {
    let world = World::new().await;
    let mut client = world.get("/a?b").await;
    world.answer("").await;
    holds(&client.rest().await.unwrap(), &["502 Bad Gateway", "connection closed"]);
    holds(&world.notes(), &[&format!("GET {} failed: ", world.url("/a")), "connection closed"]);
}

#[tokio::test]
async fn a_program_may_make_more_requests_at_once_than_a_guest() {
    let world = World::new().await;
    let mut open = Vec::new();
    for _ in 0..64 {
        open.push((world.get("/").await, world.accept().await));
    }
    for (mut client, (mut site, _)) in open {
        site.write(OK).await;
        holds(&client.rest().await.unwrap(), &["200 OK"]);
    }
}

#[tokio::test]
async fn a_program_may_make_more_requests_in_all_than_a_guest() {
    let world = World::new().await;
    let request = format!("GET {} HTTP/1.1\r\n\r\n", world.url("/"));
    let mut client = Peer::connect(&world.pass).await;
    for _ in 0..1001 {
        client.write(&request).await;
        world.answer(OK).await;
        holds(&client.read_through("\r\n\r\nok").await, &["200 OK"]);
    }
}

#[tokio::test]
async fn a_refusal_of_the_machines_loopback_says_how_to_reach_the_sandboxs_own() {
    let world = World::new().await;
    for (host, is_told) in [("localhost", true), ("127.0.0.2", true), ("[::1]", true), ("other.test", false)] {
        let mut client = world.send(&format!("GET http://{host}:{}/ HTTP/1.1\r\n\r\n", world.port)).await;
        holds(&client.read_through("\r\n").await, &["403"]);
        assert_eq!(world.notes().contains("connect directly"), is_told, "{host}");
    }
}

#[tokio::test]
async fn an_offer_of_http_2_is_dropped_and_the_request_goes_on() {
    let world = World::new().await;
    let offer = "connection: Upgrade, HTTP2-Settings\r\nupgrade: h2c\r\nhttp2-settings: AAMAAABk";
    let _client = world.send(&format!("GET {} HTTP/1.1\r\n{offer}\r\n\r\n", world.url("/"))).await;
    lacks(&world.answer(OK).await.to_lowercase(), &["upgrade", "http2"]);
}

#[tokio::test]
async fn a_secret_in_the_query_leaves_the_rest_of_it_as_it_was() {
    let world = World::with(Bounds::default(), |config| {
        let site = grants(config)["net"][0].clone();
        config["secrets"] = json!({ "api": { "value": TOKEN, "sendTo": site, "query": "key" } });
        grants(config)["secrets"] = json!(["api"]);
    })
    .await;
    let _client = world.get("/?flag&k%65y=mine&a=%E9%FF&b=x%20y").await;
    holds(&world.answer(OK).await, &[&format!("GET /?flag&a=%E9%FF&b=x%20y&key={TOKEN} ")]);
}

#[tokio::test]
async fn an_answer_that_has_no_body_passes_whatever_its_coding() {
    let world = World::with_secret().await;
    let mut client = world.get("/").await;
    world
        .answer(&format!("HTTP/1.1 304 Not Modified\r\ncontent-encoding: gzip\r\ncontent-length: 23\r\n\r\n{TOKEN}"))
        .await;
    let answer = client.rest().await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 304") && answer.ends_with("\r\n\r\n"), "{answer}");
}
