//! Gateways on PostgreSQL, with its default settings, on the same machine.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::probe::Process;
use crate::support::postgres::{Postgres, psql};
use crate::support::*;
use crate::turns::{script, turn, world};

const LEASE_SECONDS: u32 = 15;

pub fn run() {
    let server = Postgres::start("");
    println!("| Figure | creel |\n|---|---|");
    cost_of_a_turn(&server);
    let [one, three] = [1, 3].map(|nodes| turns_a_second(&server, nodes, Duration::from_secs(1), 8));
    println!(
        "| Turns a second, with full lanes and a model that takes 1 s | {one:.1} on one node, {three:.1} on three: {:.2}× |",
        three / one
    );
    println!("| Turns a second, with an instant model | {:.0} |", turns_a_second(&server, 1, Duration::ZERO, 1000));
    println!(
        "| Until a frozen node's turn goes on, with a lease of {LEASE_SECONDS} s | {:.1?} |",
        takeover(&server, Signal::STOP)
    );
    println!("| The same after SIGTERM | {:.1?} |", takeover(&server, Signal::TERM));
}

fn cost_of_a_turn(server: &Postgres) {
    let (model, url) = (Model::start(script), server.new_store());
    let world = world(&model).on(&url);
    let mut gateway = Gateway::start(&world);
    let process = Process::of(&mut gateway);
    (0..50).for_each(|number| turn(&gateway, &format!("warm-{number}"), &["ping"]));
    let mut database_cpu = database_cpu(server);
    let log_bytes = || psql(&url, "SELECT pg_current_wal_lsn() - '0/0'").parse::<u64>().unwrap();
    let (count, before) = (1000, log_bytes());
    let own = process.cpu_of(count, |number| turn(&gateway, &format!("s{}", number / 10), &["ping"]));
    println!("| CPU for a turn | {own:.2?}, and {:.2?} in the database |", database_cpu() / count);
    println!("| The database's log for a turn | {} bytes |", (log_bytes() - before) / u64::from(count));
    println!(
        "| Connections of one node | {} |",
        psql(&url, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'creel'")
    );
    database_cpu();
    std::thread::sleep(Duration::from_secs(10));
    println!("| The database's CPU for an idle node | {:.1?} a second |", database_cpu() / 10);
}

/// Gives the CPU time that the server's present processes have used since it was last called.
fn database_cpu(server: &Postgres) -> impl FnMut() -> Duration {
    let postmaster = std::fs::read_to_string(server.folder.join("postmaster.pid")).unwrap();
    let postmaster = postmaster.lines().next().unwrap();
    let children = std::fs::read_to_string(format!("/proc/{postmaster}/task/{postmaster}/children")).unwrap();
    let total = move || {
        let nanoseconds = |pid: &str| {
            std::fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
        };
        Duration::from_nanos(children.split_whitespace().filter_map(nanoseconds).sum())
    };
    let mut last = total();
    move || total().saturating_sub(std::mem::replace(&mut last, total()))
}

/// All requests go to the first node. Each node has four places, and each place gets `turns_each`.
fn turns_a_second(server: &Postgres, nodes: u32, delay: Duration, turns_each: u32) -> f64 {
    let model = Model::start(move |_| {
        std::thread::sleep(delay);
        say("pong")
    });
    let world = world(&model).on(&server.new_store());
    let gateways: Vec<Gateway> = (0..nodes).map(|_| Gateway::start(&world)).collect();
    let (places, next, began) = (nodes * 4, AtomicU32::new(0), Instant::now());
    std::thread::scope(|scope| {
        for _ in 0..places * 2 {
            scope.spawn(|| {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for number in numbers.take_while(|number| *number < places * turns_each) {
                    turn(&gateways[0], &format!("s{number}"), &["ping"]);
                }
            });
        }
    });
    f64::from(places * turns_each) / began.elapsed().as_secs_f64()
}

fn takeover(server: &Postgres, signal: Signal) -> Duration {
    let is_first = AtomicBool::new(true);
    let model = Model::start(move |_| if is_first.swap(false, Ordering::SeqCst) { stall() } else { say("pong") });
    let url = server.new_store();
    let world = world(&model).on(&url).config(json!({ "store": { "leaseSeconds": LEASE_SECONDS } }));
    let first = Gateway::start(&world);
    let request = first.send("main", "ping");
    model.seen.wait(|all| all.len() == 1);
    let second = Gateway::start(&world);
    let began = Instant::now();
    first.process.signal(signal);
    assert_eq!(second.get(&request)["reply"], "pong");
    began.elapsed()
}

pub fn waiting_in_a_file() {
    waiting_children(None);
}

pub fn waiting_in_postgres() {
    let server = Postgres::start("");
    waiting_children(Some(server.new_store()));
}

/// A hundred parents have a thousand children each, which all wait for a place in their lane.
fn waiting_children(url: Option<String>) {
    const PARENTS: u32 = 100;
    const EACH: u32 = 1000;
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("begin", 0) => spawn((0..EACH).map(|number| json!({ "task": format!("child {number}") }))),
        ("begin", _) => say("spawned"),
        _ => stall(),
    });
    let subagents = json!({ "maxChildrenPerAgent": EACH });
    let world = world(&model).config(json!({ "store": { "url": url } }));
    let world = world.defaults(json!({ "subagents": subagents, "budget": { "modelCalls": EACH * 3 } }));
    let mut gateway = Gateway::start(&world);
    let (process, began) = (Process::of(&mut gateway), Instant::now());
    println!("| Children waiting | Peak memory | Spawned in |\n|---|---|---|");
    for number in 1..=PARENTS {
        gateway.send(&format!("parent-{number}"), "begin");
        let is_done = |seen: &Seen| seen.task() == "begin" && seen.step() == 1;
        model.seen.wait(|all| all.iter().any(is_done));
        model.seen.with(Vec::clear);
        if number % 10 == 0 {
            let metrics = gateway.ask("/metrics", &[], "").body;
            let queued = metrics.lines().find_map(|line| line.strip_prefix(r#"creel_sessions{status="queued"} "#));
            println!("| {} | {:.0} MiB | {:.0?} |", queued.unwrap(), process.mebibytes("VmHWM"), began.elapsed());
        }
    }
}
