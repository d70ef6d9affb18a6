//! Streaming, lengths, masks and the network limit.

use super::*;

const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
const LAST_CHUNK: &str = "\r\n0\r\n\r\n";

fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}

fn sized(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

async fn limited_to_one_megabyte() -> World {
    World::with(Bounds::default(), |config| grants(config)["limits"] = json!({ "programs": { "networkMb": 1 } })).await
}

#[tokio::test]
async fn an_answer_is_passed_on_as_it_comes_with_its_secrets_masked() {
    let world = World::with_secret().await;
    let mut client = world.get("/").await;
    let (mut site, sent) = world.accept().await;
    holds(&sent, &[&format!("authorization: {TOKEN}")]);
    let (start, end) = TOKEN.split_at(9);
    site.write(&format!("{CHUNKED}{}", chunk(&format!("data: 1\n\n{start}")))).await;
    client.read_through("data: 1\n\n").await;
    site.write(&format!("{}0\r\n\r\n", chunk(end))).await;
    assert_eq!(client.rest().await.unwrap(), format!("\r\n{}0\r\n\r\n", chunk("[secret]")));
}

#[tokio::test]
async fn a_length_is_stated_only_where_it_is_true() {
    let large = format!("{}{TOKEN}", "a ".repeat(200 << 10));
    let exchange = async |world: &World, method: &str, answer: &str| {
        let mut client =
            world.send(&format!("{method} {} HTTP/1.1\r\nconnection: close\r\n\r\n", world.url("/"))).await;
        tokio::join!(world.answer(answer), client.rest()).1.unwrap()
    };
    let world = World::with_secret().await;
    holds(&exchange(&world, "GET", &sized(TOKEN)).await, &["content-length: 8\r\n", "\r\n\r\n[secret]"]);
    let head = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 5000000\r\n\r\n";
    holds(&exchange(&world, "HEAD", head).await, &["content-length: 5000000\r\n"]);
    let received = exchange(&world, "GET", &sized(&large)).await;
    holds(&received, &["[secret]", LAST_CHUNK]);
    lacks(&received, &["content-length", "marker"]);

    let received = exchange(&World::new().await, "GET", &sized(&large)).await;
    holds(&received, &[&format!("content-length: {}\r\n", large.len()), TOKEN]);
}

#[tokio::test]
async fn an_upload_is_passed_on_as_it_comes_and_keeps_its_framing() {
    let world = World::new().await;
    for (method, framing, first, last) in [
        ("PUT", "content-length: 6", "one".to_string(), "two".to_string()),
        ("POST", "transfer-encoding: chunked", chunk("one"), chunk("two") + "0\r\n\r\n"),
        ("GET", "transfer-encoding: chunked", chunk("one"), chunk("two") + "0\r\n\r\n"),
        ("POST", "content-length: 0", String::new(), String::new()),
    ] {
        let mut client = world.send(&format!("{method} {} HTTP/1.1\r\n{framing}\r\n\r\n{first}", world.url("/"))).await;
        let (mut site, sent) = world.accept().await;
        holds(&sent, &[framing]);
        assert_eq!(site.read_through(&first).await, first);
        client.write(&last).await;
        assert_eq!(site.read_through(&last).await, last);
        site.write(OK).await;
        holds(&client.read_through("\r\n\r\nok").await, &["200 OK"]);
    }
}

#[tokio::test]
async fn an_answer_that_breaks_off_looks_cut_off_and_shows_no_part_of_a_secret() {
    let world = World::with_secret().await;
    let piece = format!("some {}", &TOKEN[..9]);
    let short = format!("HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n{piece}");
    for answer in [format!("{CHUNKED}{}", chunk(&piece)), short] {
        // HTTP/1.0 has no chunks, so only a reset can tell the client that the body was cut off.
        for version in ["1.1", "1.0"] {
            let mut client = world.send(&format!("GET {} HTTP/{version}\r\n\r\n", world.url("/"))).await;
            world.answer(&answer).await;
            let received = client.rest().await.unwrap_err();
            holds(&received, &["200 OK"]);
            lacks(&received, &[LAST_CHUNK, "marker"]);
            holds(&world.notes(), &[&format!("GET {} failed: ", world.url("/"))]);
        }
    }
}

#[tokio::test]
async fn an_upload_that_breaks_off_looks_cut_off_to_the_site() {
    let world = World::new().await;
    let head = format!("POST {} HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n", world.url("/"));
    let client = world.send(&(head + &chunk("one"))).await;
    let (mut site, _) = world.accept().await;
    site.read_through(&chunk("one")).await;
    drop(client);
    assert_eq!(site.rest().await.unwrap_or_else(|received| received), "");
}

#[tokio::test]
async fn a_download_is_cut_off_at_the_network_limit_and_nothing_more_is_sent() {
    let world = limited_to_one_megabyte().await;
    let mut client = world.get("/").await;
    let (mut site, _) = world.accept().await;
    let answer = sized(&"a".repeat(2 << 20));
    let (_, received) = tokio::join!(site.0.write_all(answer.as_bytes()), client.rest());
    assert!(received.unwrap_err().len() < (1 << 20) + 200);
    let limit = "network limit of 1 MiB (grants.limits.programs.networkMb)";
    holds(&world.notes(), &[limit]);
    holds(&world.get("/").await.rest().await.unwrap(), &["403 Forbidden", limit]);
}

#[tokio::test]
async fn headers_count_towards_the_network_limit() {
    let world = limited_to_one_megabyte().await;
    let padding = "a".repeat(30_000);
    let request = format!("GET {} HTTP/1.1\r\nconnection: close\r\nx-padding: {padding}\r\n\r\n", world.url("/"));
    let empty = sized("");
    for _ in 0..34 {
        let mut client = world.send(&request).await;
        holds(&tokio::join!(world.answer(&empty), client.rest()).1.unwrap(), &["200 OK"]);
    }
    holds(&world.send(&request).await.rest().await.unwrap(), &["403 Forbidden", "networkMb"]);
}

#[tokio::test]
async fn an_upload_cannot_pass_the_network_limit() {
    let world = limited_to_one_megabyte().await;
    let (body, limit) = ("a".repeat(16 << 20), "grants.limits.programs.networkMb");
    let post = |framing: &str| format!("POST {} HTTP/1.1\r\nconnection: close\r\n{framing}\r\n\r\n", world.url("/"));
    // This client reads nothing until it has sent everything, which is more than the sockets' buffers hold.
    let mut client = world.send(&(post(&format!("content-length: {}", body.len())) + &body)).await;
    holds(&client.rest().await.unwrap(), &["403 Forbidden", limit]);
    world.assert_site_is_untouched().await;

    let request = post("transfer-encoding: chunked") + &chunk(&body[..2 << 20]) + "0\r\n\r\n";
    let (mut client, sent) = tokio::join!(world.send(&request), async { world.accept().await.0.rest().await });
    let sent = sent.unwrap_or_else(|sent| sent);
    assert!(sent.matches('a').count() <= 1 << 20 && !sent.ends_with(LAST_CHUNK));
    holds(&client.rest().await.unwrap(), &["403 Forbidden", limit]);
    holds(&world.notes(), &[limit]);
}
