//! `memory_search` by meaning. `scripts/check-memory` uses a real model.

use crate::support::*;

const KEY: &str = "embedding-marker-0123";
/// Words that mean the same to the mock. Each list is one dimension.
const TOPICS: [[&str; 2]; 3] = [["dog", "pet"], ["tea", "drink"], ["harbour", "boat"]];

fn texts_of(body: &str) -> Vec<String> {
    serde_json::from_value(serde_json::from_str::<Value>(body).unwrap()["input"].take()).unwrap()
}

/// It answers out of order, as the API allows, and rejects a request with the word "poison".
fn embedding_server() -> Server {
    Server::start(|request| {
        if request.body.contains("poison") {
            return Response::new(400, "text/plain", "too many tokens");
        }
        let vector = |text: &str| TOPICS.map(|words| f64::from(u8::from(words.iter().any(|word| text.contains(word)))));
        let texts = texts_of(&request.body);
        let data =
            texts.iter().enumerate().rev().map(|(index, text)| json!({ "index": index, "embedding": vector(text) }));
        Response::new(200, "application/json", json!({ "data": data.collect::<Vec<_>>() }).to_string())
    })
}

fn setting(server: &Server) -> Value {
    let remote =
        json!({ "baseUrl": server.url() + "/v1/", "apiKey": "${EMBEDDING_KEY}", "headers": { "X-Team": "blue" } });
    json!({ "provider": "openai-compatible", "model": "small", "remote": remote })
}

fn world_with(memory_search: Value) -> World {
    let mut world = World::new().defaults(json!({ "memorySearch": memory_search }));
    world.env.extend([("EMBEDDING_KEY", KEY.into()), ("OPENAI_API_KEY", PROVIDER_KEY.into())]);
    world.write("ws/MEMORY.md", "Has a dog.\r\n\r\nLikes tea.\r\n");
    world.write("ws/memory/trip.md", "Met at the harbour.\n");
    world
}

fn search(world: &World, query: &str) -> Value {
    world.call("memory_search", json!({ "query": query })).json()
}

fn snippets(found: &Value) -> Vec<&str> {
    found["results"].as_array().unwrap().iter().map(|hit| hit["snippet"].as_str().unwrap()).collect()
}

/// The texts that the server has been sent since the last look.
fn embedded(server: &Server) -> Vec<String> {
    server.requests.with(std::mem::take).iter().flat_map(|request| texts_of(&request.body)).collect()
}

#[test]
fn a_question_finds_a_note_with_which_it_shares_no_word() {
    let server = embedding_server();
    let hit = json!({ "path": "MEMORY.md", "startLine": 3, "endLine": 3, "score": 0.7, "snippet": "Likes tea." });
    assert_eq!(
        search(&world_with(setting(&server)), "favourite drink"),
        json!({ "results": [hit], "matchedBy": "meaning and keywords" })
    );
    let sent = server.last();
    assert_eq!((sent.path.as_str(), sent.headers["x-team"].as_str()), ("/v1/embeddings", "blue"));
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));
    holds(&sent.body, &[r#""model":"small""#]);
}

#[test]
fn the_index_follows_edits_moves_deletions_and_the_model() {
    let server = embedding_server();
    let world = world_with(setting(&server));
    let index = |world: &World| world.snapshot("home/data/memory").into_values().collect::<String>();
    search(&world, "pet");
    assert_eq!(embedded(&server), ["pet", "Has a dog.", "Likes tea.", "Met at the harbour."]);

    world.write("ws/MEMORY.md", "Likes tea.\n\nHas a second dog.\n");
    std::fs::rename(world.path("ws/memory/trip.md"), world.path("ws/memory/moved.md")).unwrap();
    assert_eq!(snippets(&search(&world, "pet")), ["Has a second dog."]);
    assert_eq!(embedded(&server), ["pet", "Has a second dog."]);

    holds(&index(&world), &["moved.md"]);
    std::fs::remove_file(world.path("ws/memory/moved.md")).unwrap();
    assert_eq!(snippets(&search(&world, "boat")), [""; 0]);
    assert!(!index(&world).contains("moved.md") && !index(&world).contains("tea"));
    assert_eq!(embedded(&server), ["boat"]);

    let world = world.defaults(json!({ "memorySearch": { "model": "large" } }));
    search(&world, "pet");
    assert_eq!(embedded(&server), ["pet", "Likes tea.", "Has a second dog."]);
    assert_eq!(index(&world).matches("MEMORY.md").count(), 2);
}

#[test]
fn a_note_that_is_hidden_is_not_found_through_the_index_and_keeps_its_place_there() {
    let server = embedding_server();
    let world = world_with(setting(&server));
    assert_eq!(snippets(&search(&world, "boat")), ["Met at the harbour."]);
    let world = world.defaults(json!({ "grants": { "hide": ["trip.md"] } }));
    assert_eq!(search(&world, "boat"), json!({ "results": [], "matchedBy": "meaning and keywords" }));
    let world = world.defaults(json!({ "grants": { "hide": [] } }));
    embedded(&server);
    assert_eq!(snippets(&search(&world, "boat")), ["Met at the harbour."]);
    assert_eq!(embedded(&server), ["boat"]);
}

#[test]
fn no_other_tool_reaches_the_server_or_gets_its_key() {
    let server = embedding_server();
    let world = world_with(setting(&server));
    let post = json!({ "command": format!(r#"curl -d '{{"input": []}}' {}/v1/embeddings"#, server.url()) });
    world.call("exec", post.clone()).ends(1, &["refused: POST"]);
    assert_eq!(server.connections(), 0);
    let world = world.defaults(json!({ "grants": { "net": [server.url()] } }));
    world.call("exec", post).ok();
    assert!(!server.last().headers.contains_key("authorization"));
    world.write("ws/leak", KEY);
    assert!(!world.call("read", json!({ "path": "leak" })).ok().contains(KEY));
}

#[test]
fn a_key_goes_only_to_the_server_that_it_was_given_for() {
    let (server, other) = (embedding_server(), embedding_server());
    let key_sent = |world: &World, server: &Server| {
        assert_eq!(snippets(&search(world, "pet")), ["Has a dog."]);
        server.last().headers.get("authorization").cloned()
    };
    let elsewhere = json!({ "remote": { "baseUrl": other.url() } });
    assert_eq!(key_sent(&world_with(elsewhere.clone()), &other), None);
    let world = world_with(setting(&server)).agents(json!([{ "id": "main", "memorySearch": elsewhere }]));
    assert_eq!(key_sent(&world, &other), None);
    let narrowed = json!({ "grants": { "plugins": { "memory": { "secrets": [] } } } });
    assert_eq!(key_sent(&world_with(setting(&server)).defaults(narrowed), &server), None);
    let lab = json!({ "baseUrl": server.url() + "/v1", "apiKey": "${EMBEDDING_KEY}" });
    let world = world_with(json!({ "provider": "lab", "model": "small" }));
    let world = world.config(json!({ "models": { "providers": { "lab": lab } } }));
    assert_eq!(key_sent(&world, &server), Some(format!("Bearer {KEY}")));
}

#[test]
fn without_a_model_that_answers_keywords_work_and_the_result_says_so() {
    let plain = search(&world_with(json!({})), "tea");
    assert_eq!((snippets(&plain), &plain["matchedBy"]), (vec!["Likes tea."], &json!("keywords")));
    let latch = Latch::default();
    let held = latch.clone();
    let silent = Server::start(move |_| {
        held.pass();
        Response::default()
    });
    for (server, cause) in [
        (Server::start(|_| Response::new(503, "text/plain", "loading")), "503: loading"),
        (Server::start(|_| Response::new(200, "text/html", "<html>")), "expected JSON"),
        (Server::start(|_| Response::new(200, "application/json", r#"{"data": []}"#)), "one embedding for each"),
        (silent, "no answer came in time"),
    ] {
        let world = world_with(setting(&server)).defaults(json!({ "grants": { "limits": { "timeoutSeconds": 6 } } }));
        let found = search(&world, "tea");
        assert_eq!((&found["results"], &found["matchedBy"]), (&plain["results"], &plain["matchedBy"]));
        holds(found["note"].as_str().unwrap(), &[cause]);
    }
    latch.open();
}

#[test]
fn a_passage_that_the_server_rejects_holds_up_no_other_and_a_long_line_is_searched_to_its_end() {
    let server = embedding_server();
    let world = world_with(setting(&server));
    world.write("ws/MEMORY.md", format!("Rat poison.\n\n{} dog\n", "龙虾".repeat(2000)));
    let found = search(&world, "pet");
    assert_eq!(found["results"][0]["startLine"], 3);
    holds(found["note"].as_str().unwrap(), &["1 of 3 passages", "too many tokens"]);
    assert!(embedded(&server).iter().all(|text| text.len() <= 700));
}

#[test]
fn searches_at_once_and_a_damaged_index_give_the_same_answer() {
    let server = embedding_server();
    let world = world_with(setting(&server));
    let found = std::thread::scope(|scope| {
        let searches = [(); 4].map(|()| scope.spawn(|| search(&world, "pet")));
        searches.map(|search| search.join().unwrap())
    });
    for file in world.snapshot("home/data/memory").into_keys().filter(|path| path.is_file()) {
        std::fs::write(file, [0xff; 9]).unwrap();
    }
    let after = search(&world, "pet");
    assert_eq!(snippets(&after), ["Has a dog."]);
    assert!(found.iter().all(|found| *found == after), "{found:?}");
}

#[test]
fn a_setting_that_cannot_work_is_rejected() {
    for (memory_search, words) in [
        (json!({ "provider": "local" }), "there is no provider `local`"),
        (json!({ "provider": "anthropic", "model": "m" }), "has no embeddings"),
        (json!({ "provider": "groq" }), "name the embedding model"),
        (json!({ "provider": "openai-compatible", "model": "m" }), "remote.baseUrl"),
    ] {
        world_with(memory_search).creel(&["check"]).ends(2, &[words]);
    }
}

#[test]
fn the_import_carries_the_model_and_never_sends_notes_to_another_server() {
    let server = embedding_server();
    let world = world_with(json!({}));
    std::fs::remove_file(world.path("home/creel.json5")).unwrap();
    let mut carried = setting(&server);
    carried["query"] = json!({ "hybrid": { "enabled": true } });
    carried["remote"]["batch"] = json!({ "enabled": false });
    let private = json!({ "id": "private", "memorySearch": { "provider": "local", "model": "gemma" } });
    let agents = json!({ "defaults": { "memorySearch": carried }, "list": [{ "id": "main" }, private] });
    world.write(".openclaw/openclaw.json", json!({ "agents": agents }).to_string());
    world.write(".openclaw/workspace/MEMORY.md", "Has a dog.");
    world.creel(&["import", "openclaw", ".openclaw"]).ends(0, &["memory is searched by keywords"]);
    assert_eq!(snippets(&search(&world, "pet")), ["Has a dog."]);
    let found = world.call_as(&["--agent", "private"], "memory_search", json!({ "query": "pet" })).json();
    assert_eq!(found, json!({ "results": [], "matchedBy": "keywords" }));
}
