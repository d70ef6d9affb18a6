//! Requests, mail, and the statuses that follow from them.

use creel_core::{AgentId, Message, NO_REPLY, Status, Stop};
use creel_store::{BrainState, EntryId, Error, LiveCounts, NewReply, NewRequest, NoteValue, Posted, RequestId, Work};

use crate::fixture::{ROOT_TIMEOUT, START, Wait, on_each_backend};
use crate::samples::*;

#[test]
fn a_session_is_queued_then_running_then_idle_and_each_commit_says_so() {
    on_each_backend(|store| {
        let (id, main) = store.post(request("main", "hello"));
        assert_eq!((store.outcome(id), store.runnable().succeeds()), (None, vec![main]));
        assert!(matches!(store.next_work(main).succeeds(), Work::Turn { is_for_another_session: false, .. }));
        store.says(main, "hi");

        let commits = store.take_commits();
        let statuses: Vec<Vec<_>> =
            commits.iter().map(|commit| commit.statuses.iter().map(|session| session.status).collect()).collect();
        assert_eq!(statuses, [[Status::Queued], [Status::Running], [Status::Idle]]);
        assert_eq!(commits.iter().map(|commit| commit.woken.contains(&main)).collect::<Vec<_>>(), [true, false, false]);
        assert_eq!(store.outcome(id), Some((Status::Completed, "hi".into(), None)));
        assert!(matches!(store.next_work(main).succeeds(), Work::Nothing));
        assert!(store.unchanged_by(|| store.begin_turn(main, ROOT_TIMEOUT).succeeds()).is_none());
    });
}

#[test]
fn live_sessions_are_counted_and_their_requests_listed() {
    on_each_backend(|store| {
        store.idle("idle");
        let queued = store.post(request("queued", "hello"));
        let [running, waiting] = ["running", "waiting"].map(|name| store.root(name));
        store.pause_for_children(&waiting).succeeds();
        assert_eq!(store.live_counts().succeeds(), LiveCounts { queued: 1, running: 1, waiting: 1 });
        let open: Vec<_> = store.open_requests().succeeds().into_iter().map(|(id, to)| (id, to.id)).collect();
        assert_eq!(open, [queued, (running.scope.request, running.session), (waiting.scope.request, waiting.session)]);
        store.unpause(&waiting).succeeds();
        assert_eq!(store.live_counts().succeeds(), LiveCounts { queued: 1, running: 2, waiting: 0 });
        store.request(RequestId(-1)).fails_with(Error::Missing);
    });
}

#[test]
fn a_stop_cancels_the_turn_and_the_waiting_mail_and_loses_no_message() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let (waiting, main) = store.post(request("main", "unread"));
        assert_eq!(store.commit_of(store.stop(main, Stop::ByUser)).stopped, [(main, turn.id)]);
        let cancelled = Some((Status::Cancelled, String::new(), Some("it was stopped".into())));
        assert_eq!([store.outcome(turn.scope.request), store.outcome(waiting)], [cancelled.clone(), cancelled]);
        assert_eq!(store.texts(main), ["hello", "unread"]);
        assert_eq!(store.status(main), Status::Cancelled);
        assert_eq!(store.unchanged_by(|| store.stop(main, Stop::ByUser).succeeds()), 0);
    });
}

#[test]
fn failing_a_session_fails_its_turn_or_else_its_mail_and_tells_the_chat() {
    on_each_backend(|store| {
        let from = |id| NewRequest { chat: Some(chat(id)), ..request("main", "hello") };
        let turn = store.start(from("ann"));
        let (waiting, main) = store.post(from("bob"));
        let failed = |cause: &str| Some((Status::Failed, String::new(), Some(cause.into())));
        store.fail(main, "one".into()).succeeds();
        assert_eq!([store.outcome(turn.scope.request), store.outcome(waiting)], [failed("one"), None]);
        store.fail(main, "two".into()).succeeds();
        assert_eq!((store.outcome(waiting), store.status(main)), (failed("two"), Status::Failed));
        let notice = |id, cause| (chat(id), format!("That could not be finished: {cause}"));
        assert_eq!(store.queued(), [notice("ann", "one"), notice("bob", "two")]);
    });
}

#[test]
fn a_turn_takes_the_oldest_mail_and_all_with_the_same_scope() {
    on_each_backend(|store| {
        let first = store.root("main");
        let [a, b] = ["a", "b"].map(|name| store.spawned(&first, child(name)));
        store.finish(&first, "started");
        store.says(a.session, "from a");
        let (other, main) = store.post(request("main", "other"));
        store.says(b.session, "from b");

        let second = store.begin(main);
        let taken: Vec<_> = store.entries_after(main, second.after).succeeds().into_iter().map(|e| e.message).collect();
        assert_eq!(taken, [&a, &b].map(|run| Message::Announce(store.report(run))));
        assert_eq!((&second.scope, store.mail_count(main).succeeds()), (&first.scope, 1));
        store.finish(&second, NO_REPLY);
        assert_eq!(store.outcome(first.scope.request), Some((Status::Completed, "started".into(), None)));
        assert_eq!(store.begin(main).scope.request, other);
    });
}

#[test]
fn only_steering_with_the_same_authority_joins_a_turn() {
    on_each_backend(|store| {
        let turn = store.root("main");
        store.post(request("main", "plain"));
        assert!(!store.has_steering(turn.session).succeeds());
        store.post(NewRequest { steers: true, chain: chain().child(&AgentId::main()), ..request("main", "narrower") });
        store.post(NewRequest { steers: true, ..request("main", "steering") });
        assert!(store.has_steering(turn.session).succeeds());
        store.take_steering(&turn, true).succeeds();
        assert_eq!(store.texts(turn.session), ["hello", "steering"]);
        assert_eq!(store.mail_count(turn.session).succeeds(), 2);
    });
}

#[test]
fn an_announce_joins_only_a_turn_of_its_own_request_that_asks_for_it() {
    on_each_backend(|store| {
        let first = store.root("main");
        let earlier = store.spawned(&first, child("earlier"));
        store.finish(&first, "started");
        let turn = store.root("main");
        let own = store.spawned(&turn, child("own"));
        store.says(earlier.session, "done");
        store.says(own.session, "done");
        store.unchanged_by(|| store.take_steering(&turn, false).succeeds());
        store.take_steering(&turn, true).succeeds();
        assert_eq!(store.announces(turn.session), [store.report(&own)]);
        assert!(store.has_announce(turn.session).succeeds());
    });
}

#[test]
fn a_repeated_id_begins_nothing_even_after_a_restart() {
    on_each_backend(|store| {
        let once = |to| NewRequest { once: Some("id".into()), ..request(to, "hello") };
        let (first, _) = store.post(once("main"));
        store.restart();
        assert_eq!(store.unchanged_by(|| store.post_request(once("new")).succeeds()), Posted::Repeat(Some(first)));
        assert_eq!(store.seen("id").succeeds(), Some(Some(first)));
    });
}

#[test]
fn a_requests_tag_comes_back_with_the_commit_that_posts_it() {
    on_each_backend(|store| {
        let changes = store.commit_of(store.post_request(NewRequest { tag: Some(7), ..request("main", "hello") }));
        let (id, main) = store.open_requests().succeeds().remove(0);
        assert_eq!(changes.tagged, Some((7, id, main.id)));
    });
}

#[test]
fn a_full_mailbox_takes_nothing_and_does_not_use_up_the_id() {
    on_each_backend(|store| {
        let limited = || NewRequest { max_waiting: Some(1), once: Some("id".into()), ..request("main", "second") };
        let (_, main) = store.post(request("main", "first"));
        assert_eq!(store.unchanged_by(|| store.post_request(limited()).succeeds()), Posted::MailboxFull);
        store.begin(main);
        store.post(limited());
        assert_eq!(store.mail_count(main).succeeds(), 1);
    });
}

#[test]
fn a_past_is_kept_only_for_a_session_that_has_had_no_message() {
    on_each_backend(|store| {
        let with_past = |past, text| NewRequest { past: vec![(5, Message::user(past))], ..request("main", text) };
        store.post(with_past("past", "first"));
        let main = store.start(with_past("ignored", "second")).session;
        let entries: Vec<_> = store.transcript(main).succeeds().into_iter().map(|e| (e.at, e.message)).collect();
        assert_eq!(entries, [(5, Message::user("past")), (START, Message::user("first"))]);
    });
}

#[test]
fn a_last_reply_commits_with_the_brains_state_the_turns_end_and_the_chats_message() {
    on_each_backend(|store| {
        let turn = store.start(NewRequest { chat: Some(chat("ann")), ..request("main", "hello") });
        let state = |value: &str| BrainState {
            plugin: "brain".into(),
            digest: "digest".into(),
            request: turn.scope.request,
            value: value.into(),
            seen: EntryId(0),
        };
        let stored = || store.note::<BrainState>(turn.session).succeeds().map(|state| (state.value, state.seen));
        assert_eq!(stored(), None);
        store.save_notes(&turn, vec![NoteValue::of(&state("1")).unwrap()]).succeeds();
        assert_eq!(stored(), Some(("1".into(), EntryId(0))));

        let last = NewReply { brain_state: Some(state("2")), end: Some(answer("bye")), ..reply("bye", &[]) };
        assert!(store.commit_of(store.record_reply(&turn, last)).logged);
        assert_eq!(stored(), Some(("2".into(), store.transcript(turn.session).succeeds()[1].id)));
        assert_eq!(store.outcome(turn.scope.request), Some((Status::Completed, "bye".into(), None)));
        assert_eq!(store.queued(), [(chat("ann"), "bye".into())]);
    });
}
