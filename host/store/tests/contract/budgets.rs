//! What a request, a subtree and an agent may spend.

use creel_core::{AgentId, Status, Usage};
use creel_grants::budget::{Ceiling, Charge, OverBudget};
use creel_store::{ChildSpec, NewChild, NewRequest, Turn};

use crate::fixture::{Fixture, Wait, on_each_backend};
use crate::samples::*;

fn calls(most: u64) -> Ceiling {
    Ceiling { model_calls: Some(most), ..Ceiling::default() }
}

fn call_model(store: &Fixture, turn: &Turn) -> Result<(), OverBudget> {
    store.charge(turn, Charge::ModelCall { is_priced: true }).succeeds()
}

#[test]
fn a_tree_shares_its_requests_budget_and_running_out_fails_the_request() {
    on_each_backend(|store| {
        let parent = store.start(NewRequest { ceiling: calls(2), ..request("main", "hello") });
        let turn = store.begin(store.spawned(&parent, child("child")).session);
        let verdicts = [&parent, &turn, &turn].map(|turn| call_model(store, turn));
        assert_eq!(verdicts, [Ok(()), Ok(()), Err(OverBudget::Calls(2))]);
        assert_eq!(store.charge(&turn, Charge::Step).succeeds(), Ok(()));
        store.kill_children(&parent, None).succeeds();
        store.finish(&parent, "all is well");
        let error = Some(OverBudget::Calls(2).to_string());
        assert_eq!(store.outcome(parent.scope.request), Some((Status::Failed, "all is well".into(), error)));
    });
}

#[test]
fn a_subtrees_budget_binds_its_descendants_and_its_refusal_costs_the_request_nothing() {
    on_each_backend(|store| {
        let root = store.start(NewRequest { ceiling: calls(2), ..request("main", "hello") });
        let middle = store.begin(store.spawned(&root, NewChild { ceiling: Some(calls(1)), ..child("middle") }).session);
        let leaf = store.begin(store.spawned(&middle, child("leaf")).session);
        let verdicts = [&middle, &leaf, &root].map(|turn| call_model(store, turn));
        assert_eq!(verdicts, [Ok(()), Err(OverBudget::Calls(1)), Ok(())]);
        assert_eq!(store.note::<ChildSpec>(leaf.session).succeeds().unwrap().budgets, middle.scope.budgets);
        store.kill_children(&root, None).succeeds();
        store.finish(&root, "done");
        assert_eq!(store.outcome(root.scope.request), Some((Status::Completed, "done".into(), None)));
    });
}

#[test]
fn a_replys_tokens_count_for_its_session_its_run_and_its_request() {
    on_each_backend(|store| {
        let ceiling = Ceiling { tokens: Some(7), ..Ceiling::default() };
        let parent = store.start(NewRequest { ceiling, ..request("main", "hello") });
        let run = store.spawned(&parent, child("child"));
        let used = Usage { input: 3, output: 4, usd: 0.5 };
        let mut costly = reply("hm", &[]);
        costly.reply.usage = used;
        store.record_reply(&store.begin(run.session), costly).succeeds();
        let by_session = [parent.session, run.session].map(|id| store.session(id).succeeds().usage);
        assert_eq!(by_session, [Usage::default(), used]);
        assert_eq!([store.report(&run).usage, store.request(parent.scope.request).succeeds().usage], [used, used]);
        assert_eq!(call_model(store, &parent), Err(OverBudget::Tokens(7)));
    });
}

#[test]
fn another_agent_has_one_budget_for_each_request() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let budget = |turn: &Turn, agent| store.agent_budget(turn.scope.request, agent, calls(1)).succeeds();
        assert_eq!(budget(&parent, AgentId::main()), None);
        let shared = budget(&parent, other_agent()).unwrap();
        assert_ne!(budget(&store.root("second"), other_agent()).unwrap(), shared);

        let others = NewChild { session: other_agents_session(), agent_ceiling: calls(1), ..child("child") };
        let turn = store.begin(store.spawned(&parent, others).session);
        assert_eq!(turn.scope.budgets, [shared]);
        assert_eq!([call_model(store, &turn), call_model(store, &turn)], [Ok(()), Err(OverBudget::Calls(1))]);
        // A spec holds for later requests too.
        let leaf = store.spawned(&turn, child("leaf")).session;
        assert_eq!(store.note::<ChildSpec>(leaf).succeeds().unwrap().budgets, []);
    });
}

#[test]
fn a_budget_that_was_deleted_refuses_every_call() {
    on_each_backend(|store| {
        let payer = store.root("payer");
        let turn = store.start(NewRequest { budgets: vec![payer.scope.request.budget()], ..request("main", "hello") });
        store.delete(payer.session).succeeds();
        assert_eq!(call_model(store, &turn), Err(OverBudget::Deleted));
    });
}
