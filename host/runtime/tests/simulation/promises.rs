//! What must be true of a tree once its request has finished, whatever crashes it met.

use creel_core::{Message, Status, ToolOutput};

use crate::plan::{self, EFFECTS, Ending, Handling};
use crate::script::READ_ONLY_TOOL;
use crate::world::{Aftermath, Remains};

/// Panics with the tree's seed and `crashes` if a promise is broken.
pub fn check(tree: &Aftermath, crashes: &str) {
    let at = format!("tree {}, {crashes}", tree.plan.seed);
    for session in &tree.sessions {
        let at = format!("{at}, {}", plan::name(session.node));
        nothing_is_left_open(session, &at);
        authority_only_narrows(tree, session, &at);
        each_result_arrives_once(tree, session, &at);
        each_call_tells_the_truth(tree, session, &at);
        if let Some(run) = &session.run {
            status_tells_the_truth(tree, session, run.report.status, &run.report.reply, &at);
        }
    }
    status_tells_the_truth(tree, &tree.sessions[0], tree.response.status, &tree.response.reply, &at);
    let replies = tree.sessions.iter().flat_map(|session| &session.transcript);
    let reply_count = replies.filter(|entry| matches!(entry.message, Message::Assistant(_))).count();
    assert_eq!(tree.response.usage.output, reply_count as u64, "{at}: each stored reply is paid for once");
}

fn results<'a>(session: &'a Remains, tool: &'a str) -> impl Iterator<Item = &'a ToolOutput> {
    session.transcript.iter().filter_map(move |entry| match &entry.message {
        Message::Tool { name, output, .. } if name == tool => Some(output),
        _ => None,
    })
}

fn nothing_is_left_open(session: &Remains, at: &str) {
    assert!(!session.session.status.is_live() && session.waiting_mail == 0, "{at}: it has work left");
    assert!(session.run.as_ref().is_none_or(|run| run.ended), "{at}: its run is live");
    let mut open = std::collections::VecDeque::new();
    for entry in &session.transcript {
        match &entry.message {
            Message::Tool { call_id, .. } => assert_eq!(open.pop_front(), Some(call_id), "{at}: results are in order"),
            _ if !open.is_empty() => panic!("{at}: a message stands between a call and its result"),
            Message::Assistant(reply) => open.extend(reply.calls().map(|call| &call.id)),
            _ => {}
        }
    }
    assert!(open.is_empty(), "{at}: a call has no result");
}

fn authority_only_narrows(tree: &Aftermath, session: &Remains, at: &str) {
    for tool in EFFECTS {
        let is_denied = tree.plan.is_denied(session.node, tool);
        assert!(
            !(is_denied && tree.effects.contains(&(session.node, tool))),
            "{at}: it ran {tool}, which it was denied"
        );
        for result in results(session, tool).filter(|result| result.structured_content.is_none()) {
            assert_eq!(result.to_text().starts_with("refused: tool"), is_denied, "{at}: {tool} gave {result:?}");
        }
    }
}

fn each_result_arrives_once(tree: &Aftermath, parent: &Remains, at: &str) {
    let children: Vec<_> = tree.sessions.iter().filter(|other| other.session.is_child_of(parent.session.id)).collect();
    let accepted: Vec<_> = results(parent, "sessions_spawn").filter(|result| !result.is_error).collect();
    assert_eq!(accepted.len(), children.len(), "{at}: it was told of each child, and of no other");

    let node = &tree.plan.nodes[parent.node];
    // A parent that was cut short, or that killed the child itself, is told nothing.
    let was_stopped = match &parent.run {
        Some(run) => matches!(run.report.status, Status::Timeout | Status::Cancelled),
        None => tree.response.error.as_deref().is_some_and(|error| error.contains("time limit")),
    };
    for child in children {
        let report = &child.run.as_ref().unwrap().report;
        let announces = parent.transcript.iter().filter_map(|entry| match &entry.message {
            Message::Announce(announce) if announce.run_id == report.run_id => Some(announce),
            _ => None,
        });
        let announces: Vec<_> = announces.collect();
        if report.status == Status::Cancelled {
            let was_killed = node.handling == Handling::KillFirst && node.children[0] == child.node;
            assert!(was_stopped || was_killed, "{at}: nobody cancelled {}", plan::name(child.node));
            assert!(announces.is_empty(), "{at}: it heard of a child that it stopped");
        } else {
            assert_eq!(announces, [report], "{at}: the result of {}", plan::name(child.node));
        }
    }
}

/// A call that says `done` ran once, one that says it was cut off ran at most once, and any other did not run.
fn each_call_tells_the_truth(tree: &Aftermath, session: &Remains, at: &str) {
    for tool in [EFFECTS[0], EFFECTS[1], READ_ONLY_TOOL] {
        let saying = |words: &str| results(session, tool).filter(|result| result.to_text().contains(words)).count();
        let (done, unknown) = (saying("done"), saying("may or may not have taken effect"));
        let ran = tree.effects.iter().filter(|effect| **effect == (session.node, tool)).count();
        assert!((done..=done + unknown).contains(&ran), "{at}: {tool} ran {ran} times; {done} done, {unknown} unknown");
    }
}

fn status_tells_the_truth(tree: &Aftermath, session: &Remains, status: Status, reply: &str, at: &str) {
    let node = &tree.plan.nodes[session.node];
    let prior = node.after.and_then(|prior| tree.sessions.iter().find(|other| other.node == prior));
    let prior_has_failed = prior.is_some_and(|prior| prior.run.as_ref().unwrap().report.status != Status::Completed);
    let has_answered = session.transcript.iter().any(|entry| entry.message.text() == plan::answer(session.node));
    if prior_has_failed {
        let has_replied = session.transcript.iter().any(|entry| matches!(entry.message, Message::Assistant(_)));
        assert!(!has_replied && status != Status::Completed, "{at}: it ran after a sibling that did not succeed");
    }
    match status {
        // A turn that yields ends without an answer, and only a child's result can start another.
        Status::Completed if !has_answered => {
            let has_heard = session.transcript.iter().any(|entry| matches!(entry.message, Message::Announce(_)));
            assert!(node.handling == Handling::Yield && !has_heard, "{at}: it completed without its answer");
        }
        Status::Completed => assert_eq!(reply, plan::answer(session.node), "{at}"),
        Status::Failed => {
            assert!(prior_has_failed || matches!(node.ending, Ending::Fails | Ending::Panics), "{at}: nothing failed");
        }
        Status::Timeout | Status::Cancelled => {}
        live => panic!("{at}: it ended as {live}"),
    }
}
