//! What `web_fetch` makes of an answer: compressed, in another encoding, a redirect by refresh, or a page with menus.

use std::io::Read;

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

use super::granted;
use crate::support::*;

fn all(mut packer: impl Read) -> Vec<u8> {
    let mut packed = Vec::new();
    packer.read_to_end(&mut packed).unwrap();
    packed
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    all(GzEncoder::new(bytes, Compression::fast()))
}

fn fetch(response: Response, mut arguments: Value) -> Ran {
    let server = Server::start(move |_| response.clone());
    arguments["url"] = (server.url() + "/shop/").into();
    let mut ran =
        granted(&server).defaults(json!({ "grants": { "limits": { "networkMb": 1 } } })).call("web_fetch", arguments);
    ran.out = ran.out.replace(&server.url(), "SITE");
    ran
}

fn packed(coding: &str, body: Vec<u8>) -> Response {
    Response::new(200, "text/plain", body).header("content-encoding", coding)
}

#[test]
fn a_compressed_answer_is_unpacked_within_the_network_limit() {
    let text = "龙虾 basket".as_bytes();
    for response in [
        packed("GZIP", [gzip(&text[..4]), gzip(&text[4..])].concat()),
        packed("deflate", all(ZlibEncoder::new(text, Compression::fast()))),
        packed("deflate", all(DeflateEncoder::new(text, Compression::fast()))),
    ] {
        assert_eq!(fetch(response, json!({})).ok(), "龙虾 basket\n");
    }
    for (response, cause) in [
        (packed("gzip", gzip(&vec![b' '; 2 << 20])), "network limit of 1 MiB"),
        (packed("gzip", gzip(text)[..20].into()), "the compressed answer is damaged"),
        (packed("br", text.into()), "compressed as br"),
    ] {
        fetch(response, json!({})).ends(1, &[cause]);
    }
}

#[test]
fn a_secret_in_a_compressed_answer_is_masked_before_any_part_of_it_can_be_asked_for() {
    let server = Server::start(|_| packed("gzip", gzip(PROVIDER_KEY.as_bytes())));
    let world = World::with(&Model::start(obedient)).defaults(json!({ "grants": { "net": [server.url()] } }));
    world.call("web_fetch", json!({ "url": server.url(), "maxChars": 7 })).ends(0, &["[secret\n"]);
}

#[test]
fn text_is_decoded_as_its_mark_its_header_or_its_own_declaration_says() {
    let feed = |declared: &str| {
        [format!("<?xml version='1.0' encoding = \"{declared}\"?><t>").as_bytes(), b"\xc1\xfa\xcf\xba</t>"].concat()
    };
    let late_meta =
        [&b"<script>load('?charset=utf-8')</script>".repeat(50)[..], b"<META CHARSET='gbk'><p>\xc1\xfa\xcf\xba"]
            .concat();
    for (kind, body) in [
        ("application/rss+xml", feed("GB2312")),
        ("text/xml; charset=\"gbk\"", feed("utf-8")),
        ("text/html", late_meta),
        ("text/plain; charset=gbk", b"\xff\xfe\x99\x9f\x7e\x86".to_vec()),
        ("application/octet-stream", "龙虾".into()),
    ] {
        fetch(Response::new(200, kind, body), json!({})).ends(0, &["龙虾"]);
    }
    fetch(Response::new(200, "text/plain", b"caf\xe9"), json!({})).ends(0, &["does not state its true encoding"]);
    fetch(Response::new(200, "video/mp4", b"\0\0\0\x18ftypmp42"), json!({}))
        .ends(1, &["video/mp4 and holds binary data"]);
}

#[test]
fn a_refresh_is_followed_under_the_rules_for_any_request() {
    let other = Server::start(|_| Response::new(200, "text/plain", "elsewhere"));
    let away = other.url();
    let server = Server::start(move |request| {
        let page = |refresh: &str| {
            Response::new(200, "text/html", format!("<meta http-equiv=Refresh content=\"{refresh}\">stay"))
        };
        match request.path.as_str() {
            "/near" => page("2; URL='end'"),
            "/header" => Response::new(200, "text/html", "").header("refresh", "0;url=/near"),
            "/far" => page(&format!("0;url={away}")),
            "/idle" => page("900;url=/end"),
            "/reload" => page("0;url=/reload"),
            "/end" => Response::new(200, "text/plain", "arrived"),
            path => page(&format!("0;url={path}x")),
        }
    });
    let fetch = |path: &str| granted(&server).call("web_fetch", json!({ "url": server.url() + path }));
    let arrived = format!("arrived\n[The page led on to {}/end]\n", server.url());
    assert_eq!(
        ["/near", "/header", "/idle", "/reload"].map(|path| fetch(path).ok()),
        [&arrived, &arrived, "stay\n", "stay\n"]
    );
    fetch("/far").ends(1, &[&format!("net {}", other.url())]);
    fetch("/loop").ends(1, &["more than 5 times"]);
    assert_eq!(other.connections(), 0);
}

#[test]
fn tables_lists_and_cards_are_kept_and_a_note_says_how_to_get_the_menus() {
    let page = format!(
        "<title>Shop</title><nav><a href=/>Home</a> <a href=/jobs>Jobs</a></nav><article><p>{}</p></article>\
         <table><caption>Sizes</caption><tr><th>Kind<th colspan=2>Price<tr><td rowspan=2>Willow<td>10<td>12.50<tr><td>9</table>\
         <aside class=sidebar><a href=pro><h3>Pro</h3><div>$29</div></a></aside><ul><li>Oak<li>Ash</ul>\
         <dl><dt>Post<dd>3</dl><img alt=dot src='data:image/png;base64,AAAA'>",
        "Creels are woven baskets, and fishers carry their catch in them. ".repeat(40)
    );
    let fetch = |mode| fetch(Response::new(200, "text/html", page.clone()), json!({ "extractMode": mode })).ok();
    let usual = fetch("markdown");
    let rows = "| Willow | 10 | 12.50 |\n|  | 9 |  |\n";
    holds(
        &usual,
        &["# Shop\n", "Sizes\n", rows, "[Pro $29](SITE/shop/pro)", "- Oak\n- Ash", "Post\n\n3", "extractMode=\"full\""],
    );
    assert!(!usual.contains("Jobs") && !usual.contains("AAAA"), "{usual}");
    holds(&fetch("text"), &["Willow 10 12.50", "$29"]);
    holds(&fetch("full"), &["[Jobs](SITE/jobs)", rows]);
}

#[test]
fn a_page_that_is_only_a_menu_is_shown_and_one_that_is_empty_or_nests_without_end_says_so() {
    let page = |html: &str| fetch(Response::new(200, "text/html", html), json!({}));
    assert_eq!(page("<nav><a href=/a>Only</a></nav>").ok(), "[Only](SITE/a)\n");
    page("<script>draw()</script>").ends(1, &["may need JavaScript"]);
    page(&"<ul><li>".repeat(1000)).ends(1, &["nests over 512 deep"]);
}
