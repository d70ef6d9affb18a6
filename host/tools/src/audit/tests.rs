use std::io::Write;
use std::path::PathBuf;

use creel_core::{Home, Mask};

use super::*;

struct Fixture {
    log: AuditLog,
    home: Home,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(folder.path().into(), folder.path().into());
        Self { log: AuditLog::new(&home), home, _folder: folder }
    }

    fn start(&self, tool: &str) -> Result<Started, AuditError> {
        self.log.start(&record(tool), &Mask::default())
    }

    fn finish(&self, tool: &str, started: Started) -> Result<(), AuditError> {
        // So that the file is looked for again.
        let began = creel_core::now();
        while creel_core::now() == began {}
        self.log.finish(Some(started), &mut record(tool), &Mask::default())
    }

    fn today(&self) -> PathBuf {
        self.log.path(creel_core::now())
    }

    /// What another process reads once this log's writer has died.
    fn afterwards(self, query: &AuditQuery) -> Vec<String> {
        drop(self.log);
        shown(&AuditLog::new(&self.home), query)
    }
}

fn record(tool: &str) -> AuditRecord {
    AuditRecord { agent_id: "main".into(), tool: tool.into(), outcome: CallOutcome::Ok, ..AuditRecord::default() }
}

fn shown(log: &AuditLog, query: &AuditQuery) -> Vec<String> {
    log.query(query).unwrap().iter().map(|record| format!("{} {:?}", record.tool, record.outcome)).collect()
}

#[test]
fn a_call_without_an_end_is_interrupted_once_its_process_has_died() {
    let fixture = Fixture::new();
    let (_open, done) = (fixture.start("open").unwrap(), fixture.start("done").unwrap());
    fixture.finish("done", done).unwrap();
    assert_eq!(shown(&fixture.log, &AuditQuery::default()), ["done Ok"]);
    assert_eq!(fixture.afterwards(&AuditQuery::default()), ["open Interrupted", "done Ok"]);
}

#[test]
fn a_call_that_ends_in_another_file_or_after_the_time_asked_for_is_not_interrupted() {
    let fixture = Fixture::new();
    let started = fixture.start("long").unwrap();
    std::fs::rename(fixture.today(), fixture.home.audit().join("2020-01-01.jsonl")).unwrap();
    fixture.finish("long", started).unwrap();
    let by_agent = AuditQuery { agent: Some("main".into()), ..AuditQuery::default() };
    assert_eq!(fixture.afterwards(&by_agent), ["long Ok"]);

    let fixture = Fixture::new();
    let started = fixture.start("long").unwrap();
    let until = Some(creel_core::now());
    fixture.finish("long", started).unwrap();
    assert_eq!(fixture.afterwards(&AuditQuery { until, ..AuditQuery::default() }), [""; 0]);
}

#[test]
fn on_a_full_disk_no_call_starts_and_one_that_ended_meanwhile_is_recorded_later() {
    let fixture = Fixture::new();
    let started = fixture.start("first").unwrap();
    std::fs::remove_file(fixture.today()).unwrap();
    std::os::unix::fs::symlink("/dev/full", fixture.today()).unwrap();
    assert!(fixture.finish("first", started).is_err() && fixture.start("second").is_err());
    std::fs::remove_file(fixture.today()).unwrap();
    std::fs::write(fixture.today(), r#"{"v":1,"time":17,"agentId":"torn"#).unwrap();
    fixture.finish("third", fixture.start("third").unwrap()).unwrap();
    assert_eq!(fixture.afterwards(&AuditQuery::default()), ["first Ok", "third Ok"]);
}

#[test]
fn a_secret_that_is_also_part_of_a_line_is_masked_and_loses_no_record() {
    let (fixture, mask) = (Fixture::new(), Mask::new(["1".to_string()]));
    let started = fixture.log.start(&record("pin 1"), &mask).unwrap();
    fixture.log.finish(Some(started), &mut record("pin 1"), &mask).unwrap();
    assert_eq!(fixture.afterwards(&AuditQuery::default()), ["pin [secret] Ok"]);
}

#[test]
fn a_query_reads_no_further_back_than_its_limit() {
    let fixture = Fixture::new();
    std::fs::create_dir_all(fixture.home.audit()).unwrap();
    let mut file = std::fs::File::options().append(true).create(true).open(fixture.today()).unwrap();
    // A hole, which takes no room and far too long to read.
    file.set_len(1 << 40).unwrap();
    file.write_all(b"\n").unwrap();
    for tool in ["a", "b", "c"] {
        fixture.finish(tool, fixture.start(tool).unwrap()).unwrap();
    }
    assert_eq!(fixture.afterwards(&AuditQuery { limit: Some(2), ..AuditQuery::default() }), ["b Ok", "c Ok"]);
}

#[test]
fn a_query_finds_just_the_matching_records_whatever_their_sizes_and_the_order_of_their_times() {
    let mut random = fastrand::Rng::with_seed(1);
    let records: Vec<_> = (0..400)
        .map(|number| AuditRecord {
            v: 1,
            time: random.i64(0..100),
            session_key: Some(format!("agent:main:\"{}\"", random.u8(..3))),
            arguments: "x".repeat(if number % 97 == 0 { 150_000 } else { random.usize(..900) }),
            outcome: if random.bool() { CallOutcome::Ok } else { CallOutcome::Refused },
            ..record(&number.to_string())
        })
        .collect();
    let fixture = Fixture::new();
    let lines: String = records.iter().map(|record| serde_json::to_string(record).unwrap() + "\n").collect();
    std::fs::create_dir_all(fixture.home.audit()).unwrap();
    std::fs::write(fixture.log.path(0), lines).unwrap();
    for _ in 0..20 {
        let query = AuditQuery {
            session: random.bool().then(|| "agent:main:\"1\"".into()),
            since: random.bool().then(|| random.i64(0..50)),
            until: random.bool().then(|| random.i64(50..100)),
            refused: random.bool(),
            limit: random.bool().then(|| random.usize(..100)),
            ..AuditQuery::default()
        };
        let matching: Vec<_> =
            records.iter().filter(|record| query.matches(record)).map(|record| &record.tool).collect();
        let newest = &matching[matching.len().saturating_sub(query.limit.unwrap_or(usize::MAX))..];
        let found = fixture.log.query(&query).unwrap();
        assert_eq!(found.iter().map(|record| &record.tool).collect::<Vec<_>>(), newest, "{query:?}");
    }
}
