//! What someone who browses is given: endings, parts of transcripts, trees, filtered searches, runs of jobs and spending.

use creel_core::{AgentId, Message, Reply, Status, Stop, Usage};
use creel_store::{
    Ending, EndingId, Entry, EntryId, NewReply, NewRequest, Search, SessionId, SessionTraits, Spending, WaitingMessage,
    Window,
};

use crate::fixture::{Fixture, ROOT_TIMEOUT, START, Wait, on_each_backend};
use crate::samples::*;

fn texts(entries: &[Entry]) -> Vec<String> {
    entries.iter().map(|entry| entry.message.text().into()).collect()
}

/// Each ending, with the first and last words of its turn.
fn endings(store: &Fixture, session: SessionId) -> Vec<String> {
    let transcript = store.transcript(session).succeeds();
    let text = |id: EntryId| transcript.iter().find(|entry| entry.id == id).unwrap().message.text();
    let describe = |Ending { has_run, opening, closing, status, error, unfinished, .. }| {
        let what = if has_run { "turn" } else { "dropped" };
        format!("{what} {}..{} {status} {error:?} {unfinished:?}", text(opening), text(closing))
    };
    store.endings(session).succeeds().into_iter().map(describe).collect()
}

#[test]
fn every_turn_and_every_dropped_message_has_an_ending_that_outlasts_a_restart() {
    on_each_backend(|store| {
        let answered = store.start(request("main", "one"));
        let main = answered.session;
        store.record_reply(&answered, NewReply { end: Some(answer("1")), ..reply("1", &[]) }).succeeds();
        store.keep_unfinished(&answered, "void".into()).succeeds();
        store.end_turn(&store.start(request("main", "two")), failure("401")).succeeds();
        let stopped = store.start(request("main", "three"));
        store.post(request("main", "four"));
        store.stop(main, Stop::ByUser).succeeds();
        assert!(store.commit_of(store.keep_unfinished(&stopped, "half".into())).logged);
        store.start(request("main", "five"));
        store.clock.pass(ROOT_TIMEOUT);
        assert!(store.time_out(main, String::new()).succeeds());
        store.restart();
        assert_eq!(
            endings(store, main),
            [
                "turn one..1 completed None None",
                r#"turn two..two failed Some("401") None"#,
                r#"turn three..three cancelled Some("it was stopped") Some("half")"#,
                r#"dropped four..four cancelled Some("it was stopped") None"#,
                r#"turn five..five timeout Some("it ran past its time limit (agents.defaults.timeoutSeconds)") None"#,
            ]
        );
        let all = store.endings(main).succeeds();
        assert_eq!([&all[0].scope, &all[2].scope], [&None, &Some(scope(&stopped))]);
        let first = all[0].clone();
        let other = store.idle("other");
        assert_eq!(store.ending(main, first.id).succeeds(), Some(first.clone()));
        assert_eq!(
            [store.ending(other, first.id).succeeds(), store.ending(main, EndingId(99)).succeeds()],
            [None, None]
        );
    });
}

#[test]
fn a_part_of_a_transcript_never_parts_a_call_from_its_result() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let calling = store.record_reply(&turn, reply("calling", &["a", "b"])).succeeds();
        store.record_result(result_of(&turn, "a")).succeeds();
        store.record_result(result_of(&turn, "b")).succeeds();
        let last = store.record_reply(&turn, reply("last", &[])).succeeds();
        assert!(store.commit_of(store.post_request(NewRequest { steers: true, ..request("main", "left") })).logged);

        let part = |window, limit| store.transcript_part(turn.session, window, limit).succeeds();
        let latest = part(Window::Latest, 2);
        assert_eq!(texts(&latest.entries), ["calling", "result", "result", "last"]);
        assert_eq!((latest.has_earlier, latest.next, latest.open_turn), (true, None, Some(turn.id)));
        assert_eq!(latest.waiting, [WaitingMessage { message: Message::user("left"), steers: true }]);
        let earlier = part(Window::Before(calling), 5);
        assert_eq!(
            (texts(&earlier.entries), earlier.has_earlier, earlier.next),
            (vec!["hello".into()], false, Some(calling))
        );
        let held = part(Window::From(EntryId(last.0 - 1)), 1);
        assert_eq!((held.entries.len(), held.entries[0].id, held.next), (3, calling, Some(last)));

        store.finish(&turn, "last");
        assert_eq!([Window::Latest, Window::Before(last)].map(|window| part(window, 1).endings.len()), [1, 0]);
        let (first, newest) = store.first_and_latest(turn.session, 2).succeeds();
        assert_eq!([texts(first.as_slice()), texts(&newest)], [vec!["hello"], vec!["last", "calling"]]);
    });
}

#[test]
fn a_tree_keeps_its_archived_members() {
    on_each_backend(|store| {
        let root = store.root("main");
        let [done, waiting] = ["done", "waiting"].map(|name| store.spawned(&root, child(name)).session);
        let turn = store.begin(done);
        store.clock.pass(SECOND);
        store.finish(&turn, "done");
        assert!(store.commit_of(store.archive(done)).logged);
        let members = store.tree_members(root.session).succeeds();
        let brief: Vec<_> = members.iter().map(|m| (m.id, m.status, m.archived, m.started_at, m.ended_at)).collect();
        assert_eq!(
            brief,
            [
                (root.session, Status::Running, false, None, None),
                (done, Status::Completed, true, Some(START), Some(START + SECOND)),
                (waiting, Status::Queued, false, None, None),
            ]
        );
        assert_eq!(store.tree_page(root.session, None, 5).succeeds().len(), 3);
    });
}

#[test]
fn a_search_is_paged_and_filtered_by_agent_status_and_time() {
    on_each_backend(|store| {
        let archived = store.start(request("old", "fox one"));
        store.end_turn(&archived, failure("no")).succeeds();
        store.archive(archived.session).succeeds();
        store.clock.pass(HOUR);
        store.start(NewRequest { session: other_agents_session(), ..request("main", "fox two") });
        let found = |search| store.search(search).succeeds().into_iter().map(|hit| hit.entry).collect::<Vec<_>>();
        let only = |only| texts(&found(Search { only, ..words("fox", 9) }));
        let any = SessionTraits::default;
        assert_eq!(only(SessionTraits { agent: Some(other_agent()), ..any() }), ["fox two"]);
        assert_eq!(only(SessionTraits { status: Some(Status::Failed), ..any() }), ["fox one"]);
        assert_eq!(only(SessionTraits { since: Some(START + HOUR), ..any() }), ["fox two"]);
        assert_eq!(only(SessionTraits { until: Some(START + HOUR), ..any() }), ["fox one"]);
        let before = Some(found(words("fox", 1))[0].id);
        assert_eq!(texts(&found(Search { before, ..words("fox", 9) })), ["fox one"]);
    });
}

#[test]
fn a_job_has_its_own_runs_until_it_is_removed() {
    on_each_backend(|store| {
        store.add_job(job("digest"), key("cron:digest"), 9, None).succeeds().unwrap();
        let run = || {
            let found = store.job(&AgentId::main(), "digest").succeeds().unwrap();
            store.run_job(found.clone(), Some(found), request("cron:digest", "work"), None).succeeds()
        };
        let first = run();
        let session = store.request(first).succeeds().session;
        store.says(session, "done");
        store.finish(&store.start(request("cron:digest", "no run of the job")), "done");
        store.clock.pass(HOUR);
        let second = run();
        let runs = |before| {
            let runs = store.job_runs(AgentId::main(), "digest".into(), before, 9).succeeds();
            runs.into_iter().map(|run| (run.request, run.at, run.opening)).collect::<Vec<_>>()
        };
        let opening = store.transcript(session).succeeds()[0].id;
        assert_eq!(runs(None), [(second, START + HOUR, None), (first, START, Some(opening))]);
        assert_eq!(runs(Some(second)).len(), 1);
        store.remove_job(AgentId::main(), "digest".into()).succeeds();
        assert_eq!(runs(None), []);
    });
}

#[test]
fn spending_is_summed_by_quarter_agent_and_model_and_outlives_its_session() {
    on_each_backend(|store| {
        let usage = Usage { input: 10, output: 1, usd: 0.25 };
        let turn = store.root("main");
        let reply = Reply { model: "big".into(), usage, ..Reply::default() };
        store.record_reply(&turn, NewReply { reply, ..NewReply::default() }).succeeds();
        store.clock.pass(14 * MINUTE);
        store.add_usage(&turn, "big", usage).succeeds();
        store.add_usage(&turn, "small", usage).succeeds();
        store.clock.pass(MINUTE);
        store.add_usage(&turn, "big", usage).succeeds();
        store.delete(turn.session).succeeds();
        let spent = |at, model: &str, usage| Spending { at, agent: "main".into(), model: Some(model.into()), usage };
        let (twice, later) = (Usage { input: 20, output: 2, usd: 0.5 }, START + 15 * MINUTE);
        assert_eq!(store.spending(START, later).succeeds(), [spent(START, "big", twice), spent(START, "small", usage)]);
        assert_eq!(store.spending(later, later + 1).succeeds(), [spent(later, "big", usage)]);
    });
}
