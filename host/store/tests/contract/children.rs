//! Spawning, and how a child's result reaches its parent.

use creel_core::routing::AnnounceTo;
use creel_core::{Announce, Message, Status, Stop, Usage};
use creel_grants::spawning::ChildLimit;
use creel_store::{ChildSpec, EntryId, NewChild, NewReply, NewRequest, NewSend, NotSent, NotSpawned, Work};

use crate::fixture::{ROOT_TIMEOUT, Wait, ids, names, on_each_backend};
use crate::samples::*;

#[test]
fn a_spawn_commits_the_child_its_task_and_the_calls_result_together() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let changes = store.commit_of(store.spawn(child("child"), result(&parent)));
        let made = store.current_session(&key("child")).succeeds().unwrap();
        assert!(changes.woken.contains(&made.id));
        assert_eq!((made.parent, made.tree, made.depth), (Some((parent.session, key("main"))), parent.session, 1));
        assert_eq!(store.texts(parent.session), ["hello", "result"]);
        let turn = store.begin(made.id);
        assert_eq!((&turn.scope.chain, turn.scope.request), (&spec().chain, parent.scope.request));
        assert_eq!(store.texts(made.id), ["child"]);
        assert!(store.request(parent.scope.request).succeeds().has_runs);
    });
}

#[test]
fn a_childs_result_reaches_its_parent_exactly_once_across_crashes() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let main = parent.session;
        let run = store.spawned(&parent, child("child"));
        store.finish(&parent, "started");
        assert_eq!((store.status(main), store.outcome(parent.scope.request)), (Status::Waiting, None));
        let turn = store.begin(run.session);
        store.clock.pass(SECOND);
        let usage = Usage { input: 3, output: 4, usd: 0.5 };
        let mut last = NewReply { end: Some(answer("found")), ..reply("found", &[]) };
        last.reply.usage = usage;
        assert!(store.commit_of(store.record_reply(&turn, last)).woken.contains(&main));

        // The process dies with the result in the mailbox, and the next one with it in the transcript.
        for _ in 0..2 {
            store.restart();
            assert!(store.adopt(main).succeeds());
            store.begin(main);
        }
        store.says(main, "all done");
        let announce = Announce {
            draft: None,
            run_id: "run-child".into(),
            session_key: key("child"),
            label: Some("child".into()),
            status: Status::Completed,
            reply: "found".into(),
            data: None,
            error: None,
            last_calls: Vec::new(),
            runtime_ms: SECOND,
            usage,
        };
        assert_eq!(store.announces(main), [announce]);
        assert_eq!([store.status(main), store.status(run.session)], [Status::Idle, Status::Completed]);
        assert_eq!(store.outcome(parent.scope.request), Some((Status::Completed, "all done".into(), None)));
    });
}

#[test]
fn a_run_ends_only_after_its_own_children_have_been_heard() {
    on_each_backend(|store| {
        let root = store.root("main");
        let middle = store.spawned(&root, child("middle"));
        let turn = store.begin(middle.session);
        let leaf = store.spawned(&turn, child("leaf"));
        store.finish(&turn, "early");
        assert_eq!(store.report(&middle).status, Status::Waiting);
        store.says(leaf.session, "done");
        assert!(!store.has_announce(root.session).succeeds());
        store.says(middle.session, "final");
        store.take_steering(&root, true).succeeds();
        assert_eq!(store.announces(root.session), [Announce { reply: "final".into(), ..store.report(&middle) }]);
        assert_eq!(ids(store.subtree(root.session).succeeds()), [root.session, middle.session, leaf.session]);
        assert_eq!(store.lineage(leaf.session).succeeds(), [leaf.session, middle.session, root.session]);
    });
}

#[test]
fn a_stopped_child_is_announced_with_what_it_was_doing_and_its_descendants_are_not() {
    on_each_backend(|store| {
        let root = store.root("main");
        let middle = store.spawned(&root, child("middle"));
        let turn = store.begin(middle.session);
        let leaf = store.spawned(&turn, child("leaf"));
        store.record_reply(&turn, reply("so far", &["a", "b", "c", "d"])).succeeds();
        assert_eq!(store.stop(middle.session, Stop::ByUser).succeeds(), 2);
        store.take_steering(&root, true).succeeds();
        let cut = Announce {
            status: Status::Cancelled,
            reply: "so far".into(),
            error: Some("it was stopped".into()),
            last_calls: vec!["tool b".into(), "tool c".into(), "tool d".into()],
            ..middle.report
        };
        assert_eq!((store.announces(root.session), store.announces(middle.session)), (vec![cut], vec![]));
        let error = Some("an ancestor was stopped".into());
        assert_eq!(store.report(&leaf), Announce { status: Status::Cancelled, error, ..leaf.report });
    });
}

#[test]
fn a_parent_is_not_told_of_the_children_that_it_kills() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let [a, b, _] = ["a", "b", "c"].map(|name| store.spawned(&parent, child(name)));
        store.spawned(&parent, NewChild { after: vec![b.id], ..child("d") });
        assert_eq!(names(store.kill_children(&parent, Some(a.id)).succeeds()), ["a"]);
        assert!(store.unchanged_by(|| store.kill_children(&parent, Some(a.id)).succeeds()).is_empty());
        assert_eq!(names(store.live_runs_of(parent.session, Some(2)).succeeds()), ["b", "c"]);
        assert_eq!(names(store.kill_children(&parent, None).succeeds()), ["b", "c", "d"]);
        let statuses: Vec<_> = store.runs_of(parent.session).succeeds().iter().map(|run| run.report.status).collect();
        assert_eq!((statuses, store.mail_count(parent.session).succeeds()), (vec![Status::Cancelled; 4], 0));
    });
}

#[test]
fn a_result_goes_only_where_its_spawn_asked() {
    on_each_backend(|store| {
        let parent = store.start(NewRequest { chat: Some(chat("ann")), ..request("main", "hello") });
        let mut delivered = Vec::new();
        for (name, announce) in [("loud", AnnounceTo::Channel), ("quiet", AnnounceTo::None)] {
            let run = store.spawned(&parent, NewChild { spec: ChildSpec { announce, ..spec() }, ..child(name) });
            let turn = store.begin(run.session);
            delivered.extend(store.commit_of(store.end_turn(&turn, answer(name))).delivered);
        }
        assert_eq!(names(delivered), ["loud"]);
        assert_eq!(store.queued(), [(chat("ann"), "loud".into())]);
        assert_eq!(store.mail_count(parent.session).succeeds(), 0);
        let audiences: Vec<_> = store.runs_in(parent.scope.request).succeeds().into_iter().map(|(_, to)| to).collect();
        assert_eq!(audiences, [AnnounceTo::Channel, AnnounceTo::None]);
    });
}

#[test]
fn a_child_starts_after_the_runs_that_it_names_and_gets_their_results() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let [ended, live] = ["ended", "live"].map(|name| store.spawned(&parent, child(name)));
        store.says(ended.session, "one");
        let last = store.spawned(&parent, NewChild { after: vec![ended.id, live.id], ..child("last") }).session;
        assert!(matches!(store.next_work(last).succeeds(), Work::Nothing));
        assert!(store.begin_turn(last, ROOT_TIMEOUT).succeeds().is_none());
        let turn = store.begin(live.session);
        assert!(store.commit_of(store.end_turn(&turn, answer("two"))).woken.contains(&last));
        store.begin(last);
        assert_eq!(store.announces(last), [store.report(&ended), store.report(&live)]);
    });
}

#[test]
fn a_failure_fails_every_run_that_comes_after_it_and_each_is_announced() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let a = store.spawned(&parent, child("a"));
        let b = store.spawned(&parent, NewChild { after: vec![a.id], ..child("b") });
        store.spawned(&parent, NewChild { after: vec![b.id], ..child("c") });
        store.end_turn(&store.begin(a.session), failure("broken")).succeeds();
        store.take_steering(&parent, true).succeeds();
        let heard: Vec<_> = store.announces(parent.session).into_iter().map(|run| (run.status, run.error)).collect();
        let errors = [
            "broken",
            "it was to start after a, which ended as failed",
            "it was to start after b, which ended as failed",
        ];
        assert_eq!(heard, errors.map(|error| (Status::Failed, Some(error.into()))));

        let live = store.spawned(&parent, child("live"));
        let late = NewChild { after: vec![live.id, a.id], ..child("late") };
        let declined = store.unchanged_by(|| store.spawn(late, result(&parent)).succeeds());
        assert!(matches!(declined, Err(NotSpawned::PriorFailed(1, Status::Failed))), "{declined:?}");
    });
}

#[test]
fn work_that_is_under_way_is_not_spawned_again_unless_one_reply_fans_it_out() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let same = |name, reply| NewChild { task: "same".into(), asked_in: EntryId(reply), ..child(name) };
        let first = store.spawned(&parent, same("first", 1));
        for duplicate in [same("later", 2), NewChild { label: Some("first".into()), ..same("twin", 1) }] {
            let declined = store.unchanged_by(|| store.spawn(duplicate, result(&parent)).succeeds());
            assert!(matches!(&declined, Err(NotSpawned::Duplicate(run)) if run.id == first.id), "{declined:?}");
        }
        store.spawned(&parent, same("sibling", 1));
        store.spawned(&parent, NewChild { work_hash: 7, ..same("different", 2) });
        store.kill_children(&parent, None).succeeds();
        store.spawned(&parent, same("again", 3));
        assert_eq!(names(store.runs_of(parent.session).succeeds()), ["first", "sibling", "different", "again"]);
    });
}

#[test]
fn the_child_limit_counts_live_runs_and_binds_a_send_that_starts_one() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let limit = ChildLimit(1);
        let refusal = Box::new(limit.check(1).unwrap_err());
        let first = store.spawned(&parent, NewChild { limit, ..child("first") });
        let second = || NewChild { limit, ..child("second") };
        let declined = store.unchanged_by(|| store.spawn(second(), result(&parent)).succeeds());
        assert!(matches!(&declined, Err(NotSpawned::Refused(why)) if *why == refusal), "{declined:?}");
        store.says(first.session, "done");
        store.spawned(&parent, second());
        assert_eq!(store.live_run_count(parent.session).succeeds(), 1);
        let follow_up = NewSend { limit, ..question(&parent, first.session) };
        let declined = store.unchanged_by(|| store.send(follow_up, result(&parent)).succeeds());
        assert_eq!(declined, Err(NotSent::Refused(refusal)));
    });
}

#[test]
fn only_its_parent_finds_a_run_by_label_id_or_key() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let stranger = store.idle("stranger");
        let run = store.spawned(&parent, child("child"));
        for name in ["child", "run-child", "agent:main:child"] {
            let found =
                [parent.session, stranger].map(|asker| store.find_run(asker, name).succeeds().map(|run| run.id));
            assert_eq!(found, [Some(run.id), None], "{name}");
        }
    });
}

#[test]
fn only_a_live_child_can_be_steered() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let turn = store.begin(store.spawned(&parent, child("child")).session);
        let steer = || store.steer(turn.session, scope(&turn), Message::user("left"), result(&parent)).succeeds();
        assert_eq!(steer(), Ok(()));
        store.take_steering(&turn, false).succeeds();
        assert_eq!(store.texts(turn.session), ["child", "left"]);
        assert_eq!(store.texts(parent.session), ["hello", "result", "result"]);
        store.finish(&turn, "done");
        assert_eq!(store.unchanged_by(steer), Err(Status::Completed));
    });
}

#[test]
fn a_child_is_archived_when_done_and_one_that_stays_is_done_when_closed() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let [once, staying] = [("once", false), ("staying", true)].map(|(name, stays)| {
            let spec = ChildSpec { stays, archive_when_done: true, ..spec() };
            let id = store.spawned(&parent, NewChild { spec, ..child(name) }).session;
            store.says(id, "done");
            id
        });
        let standing = |id| (store.status(id), store.session(id).succeeds().archived);
        assert_eq!([once, staying].map(standing), [(Status::Completed, true), (Status::Idle, false)]);
        assert_eq!(store.commit_of(store.close_child(staying, result(&parent))).archived, ["uuid-staying"]);
        assert_eq!(standing(staying), (Status::Completed, true));
        assert_eq!(store.mail_count(parent.session).succeeds(), 2);
    });
}
