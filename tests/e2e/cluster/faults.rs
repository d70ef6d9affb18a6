//! Three nodes at work, while they and the database are killed and frozen.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;

use super::*;
use crate::support::postgres::psql;

const TREES_PER_FAULT: usize = 2;
/// A tree's name, and then these, are the tasks of its sessions.
const BRANCHES: [&str; 5] = ["", ".a", ".b", ".a.a", ".a.b"];

/// Each session leaves a mark. Two of each tree spawn two children, and sum up what those report.
fn script(seen: &Seen) -> Answer {
    // Faults are to find work under way.
    std::thread::sleep(Duration::from_millis(fastrand::u64(..100)));
    let task = seen.task();
    let child =
        |name: &str| ("sessions_spawn", json!({ "task": format!("{task}.{name}"), "label": format!("{task}.{name}") }));
    match seen.step() {
        _ if task == "tick" && seen.last() == "tick" => calls([mark("ticks")]),
        0 if task.ends_with(".b") || task.ends_with(".a.a") => calls([mark(task)]),
        0 => calls([child("a"), mark(task), child("b")]),
        _ => say(format!("{task}({})", seen.results().join(" "))),
    }
}

/// `CREEL_FAULTS=100` runs the long form.
#[test]
fn no_result_is_lost_or_doubled_and_no_call_or_tick_runs_twice() {
    let faults: usize = std::env::var("CREEL_FAULTS").map_or(4, |faults| faults.parse().unwrap());
    let (server, model, mut random) =
        (Postgres::start("fsync = off"), Model::start(script), fastrand::Rng::with_seed(19));
    let url = server.new_store();
    let world = World::with(&model).on(&url).config(json!({
        "store": { "leaseSeconds": 2 },
        "agents": { "defaults": { "subagents": { "maxSpawnDepth": 2, "maxConcurrent": 2 } } },
        "cron": { "jobs": [{ "name": "tick", "schedule": { "every": "2s" }, "message": "tick" }] },
    }));
    world.call("exec", json!({ "command": "true" })).ok();
    let mut gateways = [(); 3].map(|()| Gateway::start(&world));
    let mut requests = Vec::new();
    for fault in 0..faults {
        let asked = model.seen.with(|all| all.len());
        for _ in 0..TREES_PER_FAULT {
            let tree = format!("t{}", requests.len());
            requests.push(send_until_taken(&gateways[random.usize(..3)], &tree));
        }
        let progress = random.usize(1..12);
        model.seen.wait(|all| all.len() >= asked + progress);
        let victim = random.usize(..3);
        let pid = gateways[victim].process.child().id();
        match fault % 4 {
            0 => gateways[victim].process.signal(Signal::KILL),
            1 => {
                gateways[victim].process.signal(Signal::STOP);
                eventually(|| psql(&url, &format!("SELECT pid FROM nodes WHERE pid = {pid}")).is_empty());
                gateways[victim].process.signal(Signal::CONT);
            }
            2 => {
                server.crash();
                server.resume();
            }
            _ => gateways[victim].process.signal(Signal::TERM),
        }
        if matches!(fault % 4, 0 | 3) {
            gateways[victim].process.child().wait().unwrap();
            gateways[victim] = Gateway::start(&world);
        }
    }
    eventually(|| gateways.iter().all(is_ready));
    for (number, request) in requests.iter().enumerate() {
        let t = format!("t{number}");
        assert_eq!(gateways[number % 3].get(request)["reply"], format!("{t}({t}.a({t}.a.a() {t}.a.b()) {t}.b())"));
    }
    drop(gateways);

    let (mut cut_off, mut refused) = (0, 0);
    for task in (0..requests.len()).flat_map(|number| BRANCHES.map(|branch| format!("t{number}{branch}"))) {
        let session = format!("(SELECT id FROM sessions WHERE label = '{task}' OR key = 'agent:main:{task}')");
        let announces = format!(r#"message LIKE '{{"type":"announce"%' AND message LIKE '%"label":"{task}"%'"#);
        let found = psql(
            &url,
            &format!(
                r#"SELECT (SELECT count(*) FROM entries WHERE {announces}), message FROM entries
                   WHERE session = {session} AND message LIKE '{{"type":"tool"%"name":"exec"%'"#
            ),
        );
        let (announces, result) = found.split_once('|').unwrap();
        assert_eq!(
            (announces, result.lines().count()),
            (if task.contains('.') { "1" } else { "0" }, 1),
            "{task}: {found}"
        );
        // A call that a fault cut off may not have run, and its session is told so.
        let was_cut_off = result.contains(r#""interrupted":true"#);
        // A write is refused if the database stays away for longer than the lease.
        let was_refused = result.contains("they cannot be checked");
        cut_off += usize::from(was_cut_off);
        refused += usize::from(was_refused);
        let may_be_missing = was_cut_off || was_refused;
        assert!(marks(&world, &task) == 1 || (may_be_missing && marks(&world, &task) == 0), "{task}: {result}");
    }

    let ticks: Vec<i64> = psql(&url, "SELECT at FROM job_runs").lines().map(|at| at.parse().unwrap()).collect();
    let asked = psql(&url, r#"SELECT count(*) FROM entries WHERE message LIKE '%echo ran >> ticks%'"#).parse().unwrap();
    let first = psql(&url, "SELECT next_at % 2000 FROM jobs").parse::<i64>().unwrap();
    let periods: BTreeSet<i64> = ticks.iter().map(|at| (at - first) / 2000).collect();
    assert!(!ticks.is_empty() && periods.len() == ticks.len(), "{ticks:?}");
    assert!(marks(&world, "ticks") <= asked && asked <= ticks.len(), "{asked} {ticks:?}");
    println!(
        "{} trees, {cut_off} calls cut off, {refused} refused, {} ticks, {} of them marked",
        requests.len(),
        ticks.len(),
        marks(&world, "ticks")
    );
}

/// The message has an id, so it counts once even if an answer to it was lost.
fn send_until_taken(gateway: &Gateway, tree: &str) -> String {
    let send = || {
        gateway.ask(&format!("/api/sessions/{tree}/messages"), &[], &json!({ "message": tree, "id": tree }).to_string())
    };
    eventually(|| {
        let status = send().status;
        assert!(matches!(status, 200 | 503), "{status}");
        status == 200
    });
    format!("/api/requests/{}?wait=50", send().json(200)["requestId"])
}
