//! `web_fetch` and `web_search`.

mod bodies;

use crate::support::*;

fn granted(server: &Server) -> World {
    World::new().defaults(json!({ "grants": { "net": [server.url()] } }))
}

#[test]
fn a_page_becomes_markdown_or_text_in_its_own_encoding() {
    let body = "<p>Creels are <b>woven</b> baskets, and <a href='/more'>fishers</a> carry their catch in them all day long.</p>".repeat(8);
    let page = [
        b"<meta charset=gbk><title>\xc1\xfa\xcf\xba</title><script>track()</script><article>",
        body.as_bytes(),
        b"</article>",
    ]
    .concat();
    let server = Server::start(move |_| Response::new(200, "text/html", page.clone()));
    let (world, url) = (granted(&server), server.url());
    let markdown = world
        .call("web_fetch", json!({ "url": url }))
        .ends(0, &["# 龙虾\n", "**woven**", &format!("[fishers]({url}/more)")]);
    assert!(!markdown.out.contains("track"));
    world
        .call("web_fetch", json!({ "url": url, "extractMode": "text", "maxChars": 20 }))
        .ends(0, &["Creels are woven", "Use offset=20"]);
}

#[test]
fn each_redirect_hop_is_checked_afresh() {
    let other = Server::start(|_| Response::new(200, "text/plain", "elsewhere"));
    let away = other.url();
    let server = Server::start(move |request| match request.path.as_str() {
        "/near" => Response::new(302, "text/plain", "").header("location", "/page"),
        "/far" => Response::new(307, "text/plain", "").header("location", &away),
        "/loop" => Response::new(302, "text/plain", "").header("location", "/loop"),
        "/page" => Response::new(200, "text/plain", "arrived"),
        _ => Response::new(404, "text/plain", "nothing here"),
    });
    let fetch = |path: &str| granted(&server).call("web_fetch", json!({ "url": server.url() + path }));
    assert_eq!(fetch("/near").ok(), "arrived\n");
    fetch("/far").ends(1, &[&format!("net {}", other.url())]);
    fetch("/loop").ends(1, &["more than 10 times"]);
    fetch("/gone").ends(1, &["404: nothing here"]);
    assert_eq!(other.connections(), 0);
}

#[test]
fn brave_gets_its_key_from_the_host_and_only_for_searches() {
    let results = json!({ "web": { "results": [{ "title": "T", "url": "https://a.example", "description": "D" }] } });
    let brave = Server::start(move |_| Response::new(200, "application/json", results.to_string()));
    let mut world = World::new().config(json!({ "tools": { "web": { "search": { "baseUrl": brave.url() } } } }));
    let search = json!({ "query": "a&b", "count": 3, "freshness": "week" });
    world.call("web_search", search.clone()).ends(1, &["BRAVE_API_KEY is not set"]);
    world.call("web_fetch", json!({ "url": brave.url() + "/res/v1/web/search" })).ends(1, &["refused"]);
    assert_eq!(brave.connections(), 0);

    world.env.push(("BRAVE_API_KEY", "brave-marker".into()));
    assert_eq!(
        world.call("web_search", search).json(),
        json!({ "results": [{ "snippet": "D", "title": "T", "url": "https://a.example" }] })
    );
    assert_eq!(brave.last().path, "/res/v1/web/search?q=a%26b&count=3&text_decorations=false&freshness=pw");
    assert_eq!(brave.last().headers["x-subscription-token"], "brave-marker");
}

#[test]
fn searxng_needs_no_key_and_no_search_needs_setting_up() {
    let results = json!({ "results": [{ "title": "1", "url": "u", "content": "c" }, { "title": "2" }] });
    let searxng = Server::start(move |_| Response::new(200, "application/json", results.to_string()));
    World::new().call("web_search", json!({ "query": "q" })).ends(1, &["tools.web.search"]);
    let world = World::new()
        .config(json!({ "tools": { "web": { "search": { "provider": "searxng", "baseUrl": searxng.url() } } } }));
    assert_eq!(
        world.call("web_search", json!({ "query": "q", "count": 1 })).json()["results"],
        json!([{ "snippet": "c", "title": "1", "url": "u" }])
    );
    assert_eq!(searxng.last().path, "/search?q=q&format=json");
}

#[test]
fn brave_is_sent_only_values_that_it_takes() {
    let brave = Server::start(|_| Response::new(200, "application/json", "{}"));
    let mut world = World::new().config(json!({ "tools": { "web": { "search": { "baseUrl": brave.url() } } } }));
    world.env.push(("BRAVE_API_KEY", "brave-marker".into()));
    let search = |mut arguments: Value| {
        arguments.as_object_mut().unwrap().entry("query").or_insert("q".into());
        world.call("web_search", arguments)
    };
    for (arguments, cause) in [
        (json!({ "language": "xx" }), "zh-hans zh-hant"),
        (json!({ "country": "SG" }), "leave it out"),
        (json!({ "date_after": "2026-1-5" }), "not a date"),
        (json!({ "date_before": "2026-02-29" }), "not a date"),
        (json!({ "date_after": "2026-02-01", "date_before": "2026-01-01" }), "is empty"),
        (json!({ "query": "word ".repeat(51) }), "50 words"),
        (json!({ "query": "龙".repeat(401) }), "400 characters"),
    ] {
        search(arguments).ends(1, &[cause]);
    }
    assert_eq!(brave.connections(), 0);
    for (arguments, sent) in [
        (json!({ "language": "zh", "query": "龙".repeat(400) }), "search_lang=zh-hans"),
        (json!({ "language": "zh", "country": "tw" }), "country=TW&search_lang=zh-hant"),
        (json!({ "language": "zh-Hans-HK", "country": "HK" }), "search_lang=zh-hans"),
        (json!({ "language": "pt" }), "search_lang=pt-br"),
        (json!({ "language": "pt_PT" }), "search_lang=pt-pt"),
        (json!({ "language": "ja" }), "search_lang=jp"),
        (json!({ "language": "EN-us", "country": "uk" }), "country=GB&search_lang=en"),
        (json!({ "date_before": "2024-02-29" }), "freshness=1970-01-01to2024-02-29"),
    ] {
        search(arguments).ok();
        assert!(brave.last().path.ends_with(sent), "{}", brave.last().path);
    }
}
