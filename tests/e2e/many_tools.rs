//! Past a threshold, plugins' tools are found by search.

use crate::support::*;

const WORDS: [&str; 20] = [
    "invoice", "ticket", "branch", "photo", "route", "track", "recipe", "stock", "flight", "song", "mail", "note",
    "wiki", "alarm", "lamp", "table", "chart", "order", "badge", "queue",
];

/// Installs `count` plugins of ten tools each, such as `invoice_7`.
fn with_plugins(world: World, count: usize) -> World {
    for word in &WORDS[..count] {
        let tool = |number| {
            let schema = json!({ "type": "object", "properties": { "ops": { "type": "array" } } });
            json!({ "name": format!("{word}_{number}"), "description": format!("Does job {number} for one {word}."), "inputSchema": schema })
        };
        world.install(&raw_guest(json!({ "name": word, "tools": (0..10).map(tool).collect::<Vec<_>>() }))).ok();
    }
    world.config(json!({ "tools": { "alsoAllow": ["group:plugins"] } }))
}

#[test]
fn with_200_tools_the_first_request_hardly_grows_and_a_search_loads_what_is_needed() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    world.run("hello").ok();
    let world = with_plugins(world, 20).config(json!({ "tools": { "deny": ["flight_3"] } }));
    let search = json!([["tools_search", { "query": "flight_7 flights" }], ["song_1", { "ops": [] }]]);
    let heard = world.creel(&["run", "--session", "new", &search.to_string()]).ok();
    assert!(
        heard.contains("Does job 7 for one flight.") && !heard.contains("flight_3") && !heard.contains("unknown"),
        "{heard}"
    );
    world.creel(&["run", "--session", "new", "and now?"]).ok();

    let [plain, first, second, later] = &model.all()[..] else { panic!("{} requests", model.all().len()) };
    let size = |seen: &Seen| seen.body.to_string().len();
    assert!(size(first) * 10 <= size(plain) * 11, "{} and {}", size(first), size(plain));
    holds(&first.system, &["tools_search finds 199 more tools", "invoice"]);
    assert_eq!(first.tools, [&plain.tools[..], &["tools_search".into()]].concat());
    assert_eq!(second.tools[first.tools.len()..], ["flight_7", "flight_0", "flight_1", "flight_2", "flight_4"]);
    assert_eq!(later.tools, second.tools);
}

#[test]
fn a_few_tools_are_all_in_the_request() {
    let model = Model::start(obedient);
    with_plugins(World::with(&model), 3).run("hello").ok();
    let tools = &model.all()[0].tools;
    assert!(tools.contains(&"branch_9".into()) && !tools.contains(&"tools_search".into()));
}
