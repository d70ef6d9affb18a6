//! Commands that edit the config at the same time.

use crate::support::*;

#[test]
fn every_one_of_many_edits_at_once_is_kept() {
    let sites = |name: &str| (0..4).map(|number| format!("https://{name}{number}.example")).collect::<Vec<_>>();
    let world = World::new().agents(json!([{ "id": "main", "grants": { "net": sites("old") } }, { "id": "gone" }]));
    world.write("plugin.wasm", raw_guest(json!({})));
    let mut commands = vec!["agents remove gone".to_string(), "plugin install plugin.wasm --yes --agent main".into()];
    commands.extend(sites("old").iter().map(|site| format!("revoke net {site}")));
    commands.extend(sites("new").iter().map(|site| format!("grant net {site}")));
    commands.extend((0..4).map(|number| format!("agents add a{number}")));
    commands.extend((0..4).map(|number| format!("grant read folder{number}")));
    fastrand::Rng::with_seed(7).shuffle(&mut commands);

    let running: Vec<_> = commands.iter().map(|command| world.start(&command.split(' ').collect::<Vec<_>>())).collect();
    for command in running {
        command.finish().ok();
    }

    let config: Value = world.read("home/creel.json5").unwrap().parse().unwrap();
    let sorted = |list: &Value, key: &str| {
        let name = |item: &Value| item.get(key).unwrap_or(item).as_str().unwrap().to_string();
        let mut names: Vec<String> = list.as_array().unwrap().iter().map(name).collect();
        names.sort();
        names
    };
    let main = &config["agents"]["list"][0];
    assert_eq!(sorted(&config["agents"]["list"], "id"), ["a0", "a1", "a2", "a3", "main"]);
    assert_eq!(sorted(&main["grants"]["net"], "url"), sites("new"));
    assert_eq!(
        sorted(&main["grants"]["fs"], "host"),
        [0, 1, 2, 3].map(|number| world.host(&format!("folder{number}")))
    );
    assert_eq!(main["tools"]["alsoAllow"], json!(["raw"]));
}

#[test]
fn imports_and_a_first_edit_at_once_each_keep_their_config() {
    let world = World::new();
    std::fs::remove_file(world.path("home/creel.json5")).unwrap();
    let names = ["alpha", "beta", "gamma"];
    for name in names {
        world.write(&format!("{name}/openclaw.json"), json!({ "agents": { "list": [{ "id": name }] } }).to_string());
    }
    let imports = names.map(|name| world.start(&["import", "openclaw", name, "--json"]));
    world.creel(&["agents", "add", "added"]).ok();
    let reports = imports.map(|import| import.finish().ends(0, &[]).json());
    for (name, report) in names.iter().zip(reports) {
        holds(&std::fs::read_to_string(report["config"].as_str().unwrap()).unwrap(), &[name]);
    }
    holds(&world.read("home/creel.json5").unwrap(), &["added"]);
}
