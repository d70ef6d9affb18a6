//! Questions to an owner.

use creel_core::{AgentId, Millis};
use creel_grants::approvals::{Answer, ExtraGrant, Question, Subject};
use creel_store::{Asked, ChildSpec, NewApproval, NewChild, NotAnswered, Turn};

use crate::fixture::{Fixture, ROOT_TIMEOUT, Wait, on_each_backend};
use crate::samples::*;

fn grant() -> ExtraGrant {
    ExtraGrant::Read("/reports".into())
}

/// Returns the question's id, and whether it is new.
fn ask(store: &Fixture, turn: &Turn, timeout: Millis) -> (String, bool) {
    let question = Question {
        agent: AgentId::main(),
        session_key: Some("agent:main:main".into()),
        is_from_non_owner: false,
        tool: "request_access".into(),
        arguments: Default::default(),
        subject: Subject::Access(grant()),
    };
    match store.ask(turn, NewApproval { question, timeout, chats: vec![chat("ann")] }).succeeds() {
        Asked::New(approval) => (approval.id, true),
        Asked::Again(approval) => (approval.id, false),
        Asked::Refused(refusal) => panic!("{refusal}"),
    }
}

#[test]
fn a_question_is_asked_once_and_its_first_answer_holds_for_its_request() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let (id, _) = ask(store, &turn, HOUR);
        assert_eq!((ask(store, &turn, HOUR), store.queued().len()), ((id.clone(), false), 1));
        let answer = |answer| store.answer_approval(id.clone(), answer).succeeds();
        assert!(answer(Answer::once("ann")).is_ok());
        assert!(matches!(answer(Answer::deny("bob", None)), Err(NotAnswered::Answered(first)) if first.by == "ann"));
        assert_eq!(store.take_approval(&turn, id).succeeds(), Answer::once("ann"));
        for asked_in in [None, Some(turn.id)] {
            assert_eq!(store.approved_grants(turn.session, turn.scope.request, asked_in).succeeds(), [grant()]);
        }
        let has_outlived = || store.has_outlived_a_grant(turn.session, turn.id, turn.scope.request).succeeds();
        assert!(!has_outlived());
        store.finish(&turn, "done");
        assert!(has_outlived());
    });
}

#[test]
fn a_question_is_closed_at_its_time_even_if_nothing_waits_for_it() {
    on_each_backend(|store| {
        let (id, _) = ask(store, &store.root("main"), HOUR);
        store.clock.pass(HOUR - 1);
        assert_eq!((store.open_approvals().succeeds().len(), store.overdue().succeeds()), (1, Vec::new()));
        store.clock.pass(1);
        assert!(store.open_approvals().succeeds().is_empty());
        assert!(store.answer_approval(id, Answer::once("ann")).succeeds().is_err());
    });
}

#[test]
fn the_wait_costs_a_child_and_its_parent_none_of_their_time() {
    on_each_backend(|store| {
        let timed = |label| NewChild { spec: ChildSpec { timeout: Some(SECOND), ..spec() }, ..child(label) };
        let root = store.root("main");
        let parent = store.begin(store.spawned(&root, timed("parent")).session);
        let asker = store.begin(store.spawned(&parent, timed("asker")).session);
        store.finish(&root, "started");
        let (id, _) = ask(store, &asker, HOUR + ROOT_TIMEOUT);
        store.clock.pass(HOUR);
        assert_eq!(store.overdue().succeeds(), []);
        store.take_approval(&asker, id).succeeds();
        store.clock.pass(SECOND - 1);
        assert_eq!(store.overdue().succeeds(), []);
        store.clock.pass(1);
        assert_eq!(store.overdue().succeeds().len(), 2);
    });
}

#[test]
fn stopping_a_child_that_waits_gains_its_parent_no_time() {
    on_each_backend(|store| {
        let timed = NewChild { spec: ChildSpec { timeout: Some(SECOND), ..spec() }, ..child("parent") };
        let parent = store.begin(store.spawned(&store.root("main"), timed).session);
        ask(store, &store.begin(store.spawned(&parent, child("asker")).session), HOUR);
        store.kill_children(&parent, None).succeeds();
        store.clock.pass(SECOND);
        assert_eq!(store.overdue().succeeds(), [parent.session]);
    });
}
