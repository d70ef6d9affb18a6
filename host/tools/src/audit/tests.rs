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

/// A line of the session `key` at `time`, whose tool and arguments are both `name`.
fn line(time: i64, key: &str, name: &str, end: &str) -> String {
    format!(
        r#"{{"v":1,"time":{time},"agentId":"main","sessionKey":"{key}","plugin":null,"tool":"t{time}","arguments":"{name}",{end}}}"#
    )
}

#[test]
fn the_files_of_several_machines_are_read_as_one_log_in_order_of_time() {
    let fixture = Fixture::new();
    let other = AuditLog::of_machine(&fixture.home, Some("../b.example"));
    other.finish(None, &mut record("today"), &Mask::default()).unwrap();
    assert!(fixture.today().with_extension(".._b.example.jsonl").is_file());
    for (name, times) in [("1970-01-01.jsonl", [1, 4]), ("1970-01-01.a.jsonl", [2, 5]), ("1970-01-01.z.jsonl", [3, 6])]
    {
        let lines = times.map(|time| line(time, "key", "", r#""outcome":"ok""#) + "\n");
        std::fs::write(fixture.home.audit().join(name), lines.concat()).unwrap();
    }
    let query = |since, until, limit| shown(&fixture.log, &AuditQuery { since, until, limit, ..AuditQuery::default() });
    assert_eq!(query(None, None, Some(4)), ["t4 Ok", "t5 Ok", "t6 Ok", "today Ok"]);
    assert_eq!(query(Some(2), Some(4), None), ["t2 Ok", "t3 Ok", "t4 Ok"]);
}

#[test]
fn erasing_takes_a_sessions_text_from_every_file_and_changes_no_other_byte() {
    let fixture = Fixture::new();
    let ended_in = |id: &str| {
        format!(r#""outcome":"ok","place":{{"sessionId":"{id}","messageId":1,"position":0}},"call":"w-{id}""#)
    };
    let others = [
        line(1, "key", "before", r#""outcome":"ok""#),
        line(11, "key", "twin", r#""outcome":"started","call":"w-twin""#),
        line(12, "key", "twin", &ended_in("twin")),
        line(13, "other", "other", r#""outcome":"ok""#),
    ];
    let own = [
        line(14, "key", "private", r#""outcome":"started","call":"w-cut""#),
        line(25, "key", "private", &format!(r#""programs":["private"],{}"#, ended_in("own"))),
    ];
    let half = line(15, "key", "private", "");
    let text = format!("{}\n{}{}\n{}\n", others[..3].join("\n"), &half[..half.len() - 3], others[3], own.join("\n"));
    std::fs::create_dir_all(fixture.home.audit()).unwrap();
    let files = ["1970-01-01.jsonl", "1970-01-01.a.jsonl"].map(|name| fixture.home.audit().join(name));
    files.iter().for_each(|file| std::fs::write(file, &text).unwrap());
    let before = shown(&fixture.log, &AuditQuery::default());

    fixture.log.erase(&[DeletedSession { id: "own".into(), key: "key".into(), span: 10..20 }]).unwrap();
    for file in files {
        let erased = std::fs::read_to_string(file).unwrap();
        assert!(erased.len() == text.len() && !erased.contains("private"), "{erased}");
        assert!(others.iter().all(|line| erased.find(line) == text.find(line)), "{erased}");
    }
    assert_eq!((before.len(), shown(&fixture.log, &AuditQuery::default())), (10, before));
}

#[test]
fn records_that_are_appended_during_an_erasure_stay_whole() {
    let fixture = Fixture::new();
    let write = |id: &str| {
        let (session_key, session_id) = (Some(id.into()), Some(id.into()));
        let mut record = AuditRecord { session_key, session_id, arguments: format!("text of {id}"), ..record(id) };
        fixture.log.finish(None, &mut record, &Mask::default()).unwrap();
    };
    (0..500).for_each(|_| write("own"));
    std::thread::scope(|scope| {
        scope.spawn(|| (0..500).for_each(|_| write("other")));
        let deleted = DeletedSession { id: "own".into(), key: "own".into(), span: 0..i64::MAX };
        AuditLog::new(&fixture.home).erase(&[deleted]).unwrap();
    });
    write("own");
    let records = fixture.log.query(&AuditQuery::default()).unwrap();
    let count = |arguments: &str| records.iter().filter(|record| record.arguments == arguments).count();
    assert_eq!((count("text of other"), count("(deleted)"), records.len()), (500, 501, 1001));
}
