//! Runs the examples in `docs/examples.md`: each one's config, with a model that makes the calls shown there.
//! Those with native programs are in `programs/work.rs`, and those with drafts in `changes/children.rs`.

use crate::support::*;

const PAGE: &str = include_str!("../../docs/examples.md");

/// One section of the page.
pub struct Example {
    /// The first block.
    config: String,
    /// Each later block: the calls of one reply.
    pub orders: Vec<Vec<(String, Value)>>,
}

impl Example {
    /// `swaps` puts the test's own addresses and paths in place of the page's.
    pub fn titled(title: &str, swaps: &[(&str, &str)]) -> Self {
        let mut section = PAGE.split("\n## ").find(|section| section.starts_with(title)).unwrap().to_string();
        for (shown, actual) in swaps {
            holds(&section, &[shown]);
            section = section.replace(shown, actual);
        }
        let mut blocks = section.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1);
        Self { config: blocks.next().unwrap().into(), orders: blocks.map(calls_in).collect() }
    }

    /// Writes the config, with `model` as its provider, and with each of `hosts` leading to loopback.
    pub fn configure(&self, world: &World, model: &Model, hosts: &[&str]) {
        let models = json!({ "providers": { "anthropic": { "baseUrl": model.server.url(), "apiKey": "test" } } });
        let hosts: Value = hosts.iter().map(|name| (*name, "127.0.0.1")).collect();
        let opening = format!("{{\n  models: {models},\n  network: {{ hosts: {hosts} }},");
        world.write("home/creel.json5", self.config.replacen('{', &opening, 1));
    }
}

/// Each block of calls is what the root calls for one message.
fn example(title: &str, files: &[&str]) -> (Model, World, Vec<String>) {
    let example = Example::titled(title, &[]);
    let orders = example.orders.clone();
    let count = orders.len();
    let model = Model::start(move |seen| match seen.last().strip_prefix("message ") {
        Some(number) => Answer::Reply(String::new(), orders[number.parse::<usize>().unwrap()].clone()),
        None if seen.task().starts_with("Split") && seen.step() == 0 => {
            spawn(["part one", "part two"].map(|task| json!({ "task": task })))
        }
        None if seen.task().starts_with("message") => {
            say(seen.results().join(" | ") + if seen.after_tool() { seen.last() } else { "" })
        }
        None => {
            say(format!("{}({})#{}", seen.task().split(' ').next().unwrap(), seen.results().join(" "), seen.step()))
        }
    });
    let world = World::new();
    files.iter().for_each(|path| world.write(path, "text"));
    example.configure(&world, &model, &[]);
    let replies = (0..count).map(|number| world.run(&format!("message {number}")).ok()).collect();
    (model, world, replies)
}

/// Each call is a tool's name and then its JSON arguments.
fn calls_in(mut block: &str) -> Vec<(String, Value)> {
    std::iter::from_fn(|| {
        let (name, rest) = block.trim_start().split_once(' ')?;
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let arguments = values.next()?.unwrap();
        block = &rest[values.byte_offset()..];
        Some((name.to_string(), arguments))
    })
    .collect()
}

#[test]
fn parallel_research_gives_one_summary() {
    let (model, _, replies) = example("Parallel research", &[]);
    assert_eq!((replies[0].as_str(), model.of("message 0").len()), ("Find()#0 | Find()#0 | Find()#0\n", 2));
    assert_eq!(model.all().iter().find(|seen| seen.task().starts_with("Find")).unwrap().tools, ["web_fetch"]);
}

#[test]
fn a_pipeline_hands_each_result_on() {
    holds(&example("A pipeline", &[]).2[0], &["Check(Draft(Outline()#0)#0)#0"]);
}

#[test]
fn an_orchestrator_reports_for_its_workers() {
    holds(&example("An orchestrator", &[]).2[0], &["Split(part()#0 part()#0)"]);
}

#[test]
fn a_specialist_has_its_own_tools_and_mounts() {
    let (model, ..) = example("A specialist", &["exports/sales.csv"]);
    let specialist = model.all().into_iter().find(|seen| seen.task().starts_with("Total")).unwrap();
    assert!(specialist.system.contains("/exports is readable") && specialist.tools.contains(&"write".into()));
    assert!(!model.all()[0].tools.contains(&"write".into()));
}

#[test]
fn a_helper_keeps_its_history_until_it_is_closed() {
    let (_, world, replies) = example("A long-lived helper", &[]);
    holds(&replies[1], &[r#""reply":"Read()#1""#]);
    assert_eq!(world.status("librarian"), "completed");
}
