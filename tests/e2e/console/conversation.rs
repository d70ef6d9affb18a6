//! Reading and writing a conversation.

use base64::Engine;

use super::{MARKUP, at_each_size};
use crate::support::*;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

#[test]
fn markdown_calls_and_attachments_are_shown_and_no_text_becomes_markup_or_fetches() {
    at_each_size(|browser| {
        let site = Server::start(|_| Response::new(200, "text/plain", MARKUP));
        let url = site.url();
        let reply = format!(
            "# Title\n\n**strong** &amp; `a<b` {MARKUP}\n\n<script>document.title='ran'</script>\n\n\
             ![chart]({url}/chart.png) ![own](/icon.svg) [run](javascript:alert(1)) [data](data:text/html,x)\n\n\
             | a | b |\n|---|---|\n| 1 | {wide} |\n\n- [x] done\n\n```sh\n{wide}\n```",
            wide = "wide".repeat(100)
        );
        let page = format!("{url}/page");
        let model = Model::start(move |seen| match seen.step() {
            0 => calls([
                ("write", json!({ "path": "<i>.txt", "content": MARKUP })),
                ("web_fetch", json!({ "url": page })),
                ("read", json!({ "path": "dot.png" })),
            ]),
            1 => say(&reply),
            2 => say(">".repeat(50_000)),
            _ => say(format!("{}\n{}\n{}", "|wide".repeat(300), "|-".repeat(300), "a\n".repeat(300))),
        });
        let world = World::with(&model).defaults(json!({ "grants": { "net": [url] } }));
        world.write("ws/dot.png", base64::engine::general_purpose::STANDARD.decode(PIXEL).unwrap());
        world.write("notes.bin", [0, 1, 2]);
        let gateway = Gateway::start(&world);
        browser.sign_in(&gateway);
        browser.press("New");
        browser.wait_for_typed("");
        browser.choose_file("#files", &world.host("ws/dot.png"));
        browser.choose_file("#files", &world.host("notes.bin"));
        browser.wait_for(".composer", "dot.png notes.bin");
        browser.say(MARKUP);

        browser.wait_for(".reply .markdown", &format!("Title strong & a<b {MARKUP} <script>"));
        browser.wait_for(".user", &format!("dot.png notes.bin {MARKUP}"));
        holds(&model.all()[0].conversation(), &["data:image/png;base64,", "2-notes.bin"]);
        for shown in ["h2", "strong", "table", "pre", "input:checked"] {
            assert_eq!(browser.count(&format!(".markdown {shown}")), 1, "{shown}");
        }
        let links = browser.script("return [...document.querySelectorAll('.markdown a')].map((link) => link.href)");
        assert_eq!(links, json!([format!("{url}/chart.png")]));
        browser.wait_for(".session-head", "220 tokens · $0.");
        browser.inspect("conversation");

        browser.press("write <i>.txt");
        browser.wait_for(".call", &format!("Wrote {}", world.host("ws/<i>.txt")));
        browser.press("web_fetch");
        browser.wait_for(".call:nth-child(2)", MARKUP);
        browser.wait_for(".call:nth-child(2)", &format!("Requests GET {url}/page"));
        browser.press("read dot.png");
        browser
            .wait_until("[...document.querySelectorAll('img.picture')].filter((img) => img.naturalWidth).length === 2");
        assert_eq!(browser.count(".stage :is(img:not(.picture), script), .markdown b, .bubble *"), 0);
        assert_eq!((browser.script("return document.title"), site.connections()), (json!("Sessions · creel"), 1));

        browser.say("Nest");
        browser.wait_for(".step:last-child .verbatim", ">>>>");
        browser.say("Tabulate");
        browser.wait_for(".step:last-child .verbatim", "|wide|wide");
    });
}

#[test]
fn what_is_typed_stays_with_its_session_and_a_send_whose_answer_is_lost_runs_once() {
    const LOSE_AN_ANSWER: &str = "const real = fetch; fetch = async (url, init) => {
        const response = await real(url, init);
        if (init.method === 'POST') throw new TypeError('lost');
        return response;
    }";
    at_each_size(|browser| {
        let model = Model::start(|seen| say(format!("heard {}", seen.last())));
        let world = World::with(&model);
        let gateway = Gateway::start(&world);
        for session in ["one", "two"] {
            gateway.get(&gateway.send(session, session));
        }
        browser.sign_in(&gateway);
        browser.visit("sessions/one");
        browser.wait_for(".steps", "heard one");
        browser.type_into("#message", "pay");
        browser.visit("sessions/two");
        browser.wait_for(".steps", "heard two");
        browser.wait_for_typed("");
        browser.back();
        browser.wait_for_typed("pay");

        browser.script(LOSE_AN_ANSWER);
        browser.press_in(".composer", "Send");
        browser.wait_for(".composer", "No answer came");
        browser.wait_for(".steps", "heard pay");
        browser.reload();
        browser.wait_for_typed("pay");
        browser.press_in(".composer", "Send");
        browser.wait_for_typed("");
        browser.say("next");
        browser.wait_for(".steps", "heard next");
        assert_eq!(world.transcript("one"), ["one", "heard one", "pay", "heard pay", "next", "heard next"]);
    });
}
