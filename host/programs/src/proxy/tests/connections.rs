//! Which program a connection belongs to, and how long it lasts.

use futures::FutureExt;

use super::*;

#[tokio::test]
async fn each_program_is_recorded_apart_and_cut_off_alone() {
    let world = World::new().await;
    let (pass, footprint) = admit(&world.proxy, &world.config);
    let request = format!("GET {} HTTP/1.1\r\n\r\n", world.url("/second"));
    let mut second = Peer::connect(&pass).await;
    second.write(&request).await;
    let (mut second_site, _) = world.accept().await;
    let mut first = world.get("/first").await;
    let (mut first_site, _) = world.accept().await;

    let address = pass.url().replace("http://", "");
    drop(pass);
    assert_eq!((second.rest().await, second_site.rest().await), (Err(String::new()), Ok(String::new())));
    let mut late = Peer(TcpStream::connect(address).await.unwrap());
    assert_eq!(late.rest().await, Ok(String::new()));
    first_site.write(OK).await;
    holds(&first.rest().await.unwrap(), &["200 OK"]);
    let recorded = [&world.footprint, &footprint].map(|footprint| Vec::from_iter(footprint.take().requests));
    assert_eq!(recorded, ["/first", "/second"].map(|path| [format!("GET {}", world.url(path))]));
}

#[tokio::test]
async fn dropping_the_proxy_cuts_its_connections_and_closes_it() {
    let world = World::new().await;
    let mut client = world.tunnel("site.test").await;
    drop(world.proxy);
    assert_eq!(client.rest().await, Err(String::new()));
    assert!(TcpStream::connect(world.pass.url().replace("http://", "")).await.is_err());
}

#[tokio::test]
async fn a_connection_past_the_limit_waits_for_another_to_end() {
    let world = World::with(Bounds { connections: 1, ..Bounds::default() }, |_| {}).await;
    let mut first = world.tunnel("site.test").await;
    let mut second = world.send("CONNECT site.test:1 HTTP/1.1\r\n\r\n").await;
    first.write("GET / HTTP/1.1\r\n\r\n").await;
    world.answer(OK).await;
    first.read_through("\r\n\r\nok").await;
    assert!(second.0.read_u8().now_or_never().is_none());
    drop(first);
    holds(&second.read_through("\r\n\r\n").await, &["200 OK"]);
    holds(&world.notes(), &["had to wait"]);
}

#[tokio::test]
async fn a_tunnel_that_stalls_is_closed() {
    let world = World::with(Bounds { handshake: Duration::from_millis(20), ..Bounds::default() }, |_| {}).await;
    holds(&world.tunnel("site.test").await.rest().await.unwrap(), &["403 Forbidden", "only by HTTP/1.1 and HTTPS"]);
    let start_of_tls = "CONNECT site.test:1 HTTP/1.1\r\n\r\n\u{16}\u{3}";
    assert_eq!(world.send(start_of_tls).await.rest().await, Err("HTTP/1.1 200 OK\r\n\r\n".into()));
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let world = World::with(Bounds { idle: Duration::from_millis(20), ..Bounds::default() }, |_| {}).await;
    for start in ["", "GET / HTTP/1.1\r\n"] {
        assert_eq!(world.send(start).await.rest().await.unwrap_or_else(|received| received), "");
    }
    assert_eq!(world.refusals(), "");
}
