//! Messages between sessions.

use creel_core::{Announce, Message, Sender, Status, Stop};
use creel_store::{Error, NewSend, NotSent, Pending, Turn, Work};

use crate::fixture::{Wait, on_each_backend};
use crate::samples::*;

#[test]
fn replies_go_back_and_forth_up_to_the_limit_and_keep_the_request_open() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let (main, peer) = (turn.session, store.idle("peer"));
        store.send(NewSend { max_replies: 2, ..question(&turn, peer) }, result(&turn)).succeeds().unwrap();
        store.finish(&turn, "sent");
        assert_eq!(store.status(main), Status::Waiting);
        assert!(matches!(store.next_work(peer).succeeds(), Work::Turn { is_for_another_session: true, .. }));
        store.says(peer, "one");
        store.says(main, "two");
        assert_eq!(store.outcome(turn.scope.request), None);
        let last = store.begin(peer);
        assert_eq!(last.scope.hops, 2);
        store.finish(&last, "three");

        assert_eq!(store.messages(main)[2..], [Message::from(Sender::ReplyFrom(key("peer")), "one")]);
        let from_main = |text| Message::from(Sender::Session(key("main")), text);
        assert_eq!(store.messages(peer)[1..], [from_main("question"), from_main("two")]);
        assert_eq!(store.outcome(turn.scope.request), Some((Status::Completed, "two".into(), None)));
        assert_eq!(store.live_trees().succeeds(), []);
    });
}

#[test]
fn each_question_has_a_turn_to_itself() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let peer = store.idle("peer");
        for _ in 0..2 {
            store.send(question(&turn, peer), result(&turn)).succeeds().unwrap();
        }
        store.begin(peer);
        assert_eq!(store.mail_count(peer).succeeds(), 1);
    });
}

#[test]
fn an_answer_that_a_call_takes_ends_the_exchange_and_does_not_come_as_mail() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let (main, peer) = (turn.session, store.idle("peer"));
        let send = NewSend { max_replies: 5, ..question(&turn, peer) };
        let pending = store.send_and_pause(&turn, send).succeeds().unwrap();
        assert_eq!(store.status(main), Status::Waiting);
        assert!(store.answer(main, pending).succeeds().is_none());
        store.says(peer, "answer");
        store.unpause(&turn).succeeds();
        let answer = store.answer(main, pending).succeeds().unwrap();
        assert_eq!(answer.message, Message::from(Sender::ReplyFrom(key("peer")), "answer"));
        store.take_answer(answer.mail, result(&turn)).succeeds();
        store.unchanged_by(|| store.take_answer(answer.mail, result(&turn)).fails_with(Error::Conflict));
        store.finish(&turn, "done");
        assert_eq!(store.texts(main), ["hello", "result"]);
        assert_eq!(store.outcome(turn.scope.request), Some((Status::Completed, "done".into(), None)));
    });
}

#[test]
fn a_finished_child_answers_its_parent_exactly_once_by_the_call_or_by_mail() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let first = store.spawned(&parent, child("child"));
        store.says(first.session, "first");
        let ask = |reply| {
            let pending = store.send_and_pause(&parent, question(&parent, first.session)).succeeds().unwrap();
            store.says(first.session, reply);
            store.unpause(&parent).succeeds();
            let run = store.last_run(first.session).succeeds().unwrap();
            assert_eq!((pending, run.report.reply.as_str()), (Pending::Announce(run.id), reply));
            (store.answer(parent.session, pending).succeeds().unwrap(), run.report)
        };
        let (answer, taken) = ask("taken");
        assert_eq!(answer.message, Message::Announce(taken));
        store.take_answer(answer.mail, result(&parent)).succeeds();
        let (_, left) = ask("left");
        store.finish(&parent, "done");
        store.says(parent.session, "done");
        assert_eq!(store.announces(parent.session), [store.report(&first), left]);
        assert_eq!(store.status(parent.session), Status::Idle);
    });
}

#[test]
fn what_a_child_tells_a_third_party_is_not_its_result() {
    on_each_backend(|store| {
        let [parent, outsider] = ["main", "outsider"].map(|name| store.root(name));
        let run = store.spawned(&parent, child("child"));
        store.send(question(&outsider, run.session), result(&outsider)).succeeds().unwrap();
        store.says(run.session, "the result");
        store.says(run.session, "in passing");
        let completed = Announce { status: Status::Completed, reply: "the result".into(), ..run.report.clone() };
        assert_eq!(store.report(&run), completed);
    });
}

#[test]
fn a_wait_that_could_never_end_is_declined() {
    on_each_backend(|store| {
        let [a, b, c] = ["a", "b", "c"].map(|name| store.root(name));
        let wait = |from: &Turn, to: &Turn| store.send_and_pause(from, question(from, to.session)).succeeds();
        wait(&a, &b).unwrap();
        wait(&b, &c).unwrap();
        let parent = store.root("parent");
        let below = store.begin(store.spawned(&parent, child("child")).session);
        store.pause_for_children(&parent).succeeds();
        for (from, to) in [(&c, &c), (&c, &b), (&c, &a), (&below, &parent)] {
            assert_eq!(store.unchanged_by(|| wait(from, to)), Err(NotSent::Cycle));
        }
        assert_eq!(store.send(question(&c, a.session), result(&c)).succeeds(), Ok(()));
        wait(&c, &parent).unwrap();
    });
}

#[test]
fn nothing_is_sent_to_oneself_or_to_a_session_that_is_archived_or_deleted() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let [archived, deleted] = ["archived", "deleted"].map(|name| store.idle(name));
        store.archive(archived).succeeds();
        store.delete(deleted).succeeds();
        store.unchanged_by(|| {
            let send = |target| store.send(question(&turn, target), result(&turn));
            assert_eq!(send(turn.session).succeeds(), Err(NotSent::Cycle));
            assert_eq!(send(archived).succeeds(), Err(NotSent::Archived));
            send(deleted).fails_with(Error::Missing);
        });
    });
}

#[test]
fn a_sender_is_told_when_its_target_is_stopped() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let peer = store.idle("peer");
        let pending = store.send_and_pause(&turn, question(&turn, peer)).succeeds().unwrap();
        store.stop(peer, Stop::ByUser).succeeds();
        let notice = Message::from(Sender::Host, "agent:main:peer gave no reply: it was stopped");
        assert_eq!(store.answer(turn.session, pending).succeeds().unwrap().message, notice);
    });
}

#[test]
fn stopping_a_request_ends_what_it_began_in_other_trees_and_nothing_else_there() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let peer = store.idle("peer");
        store.send(question(&turn, peer), result(&turn)).succeeds().unwrap();
        let answering = store.begin(peer);
        let helper = store.spawned(&answering, child("helper"));
        let (unrelated, _) = store.post(request("peer", "unrelated"));
        store.stop(turn.session, Stop::ByUser).succeeds();
        assert!(!store.is_open(answering.id).succeeds());
        assert_eq!(store.report(&helper).status, Status::Cancelled);
        assert!(store.request(turn.scope.request).succeeds().is_finished);
        assert_eq!(store.begin(peer).scope.request, unrelated);
    });
}
