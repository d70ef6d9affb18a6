//! The outbox, threads, pairing, and what is remembered of messages from outside.

use creel_core::{Channel, Chat};
use creel_store::{ChatMessage, ChildSpec, NewChild, NewRequest, Outgoing, PairingRequest};

use crate::fixture::{Fixture, Wait, on_each_backend};
use crate::samples::*;

fn heads(store: &Fixture) -> Vec<String> {
    let mut texts: Vec<_> =
        store.outbox_heads(Channel::Discord, "bot").succeeds().into_iter().map(|m| m.text).collect();
    texts.sort();
    texts
}

/// The sender's code is their name in capitals.
fn ask_to_pair(store: &Fixture, sender: &str) -> bool {
    let request = PairingRequest {
        chat: chat(sender),
        sender: sender.into(),
        name: sender.into(),
        code: sender.to_uppercase(),
        notice: "your code".into(),
        code_lasts: HOUR,
        max_open_codes: 2,
    };
    store.ask_to_pair(request).succeeds()
}

fn approve(store: &Fixture, channel: Channel, code: &str) -> Option<String> {
    store.approve_pairing(channel, code.into(), HOUR, "welcome".into()).succeeds()
}

#[test]
fn each_chats_messages_go_out_in_order_whatever_their_thread() {
    on_each_backend(|store| {
        let messages = [
            chat_message("ann", "ann 1"),
            ChatMessage { chat: Chat { thread: Some("7".into()), ..chat("ann") }, ..chat_message("ann", "ann 2") },
            chat_message("bob", "bob 1"),
            ChatMessage { chat: Chat { account: "bot2".into(), ..chat("ann") }, ..chat_message("ann", "elsewhere") },
        ];
        for message in messages {
            assert!(store.commit_of(store.queue_message(message, None)).logged);
        }
        let [first, second, ..]: [Outgoing; 4] = store.outbox().succeeds().try_into().unwrap();
        assert_ne!(first.nonce, second.nonce);
        store.mark_parts_sent(first.id, 2).succeeds();
        store.restart();
        let resumed = store.outbox().succeeds().remove(0);
        assert_eq!((resumed.nonce, resumed.parts_sent), (first.nonce, 2));
        assert_eq!(heads(store), ["ann 1", "bob 1"]);
        store.mark_sent(first.id).succeeds();
        assert_eq!(heads(store), ["ann 2", "bob 1"]);
        assert!(store.damaged_outgoing().succeeds().is_empty());
    });
}

#[test]
fn a_refused_message_is_set_aside_until_it_is_retried_or_dropped() {
    on_each_backend(|store| {
        for text in ["first", "second"] {
            store.queue_message(chat_message("ann", text), None).succeeds();
        }
        let refuse = || store.mark_refused(store.outbox().succeeds()[0].id, "blocked".into()).succeeds();
        refuse();
        assert_eq!((heads(store), store.outbox_length().succeeds()), (vec!["second".into()], 1));
        assert_eq!(store.outbox().succeeds()[0].refusal.as_deref(), Some("blocked"));
        assert_eq!((store.retry_refused().succeeds(), heads(store)), (1, vec!["first".into()]));
        refuse();
        assert_eq!((store.drop_refused().succeeds(), store.queued()), (1, vec![(chat("ann"), "second".into())]));
    });
}

#[test]
fn a_chat_with_too_many_waiting_messages_takes_no_more() {
    on_each_backend(|store| {
        let turn = store.root("main");
        let queue = |to| {
            store
                .queue_message(ChatMessage { max_waiting: 1, ..chat_message(to, "hi") }, Some(result(&turn)))
                .succeeds()
        };
        assert_eq!([queue("ann"), store.unchanged_by(|| queue("ann")), queue("bob")], [true, false, true]);
        assert_eq!(store.texts(turn.session), ["hello", "result", "result"]);
    });
}

#[test]
fn a_message_that_begins_no_request_is_answered_once() {
    on_each_backend(|store| {
        let mark = || store.mark_seen("id".into(), Some(chat_message("ann", "status"))).succeeds();
        assert_eq!(store.seen("id").succeeds(), None);
        assert_eq!([mark(), store.unchanged_by(mark)], [true, false]);
        assert_eq!((store.seen("id").succeeds(), store.queued()), (Some(None), vec![(chat("ann"), "status".into())]));
    });
}

#[test]
fn the_last_value_saved_under_a_name_outlives_its_process() {
    on_each_backend(|store| {
        store.save_value("offset", &1).succeeds();
        store.save_value("offset", &2).succeeds();
        store.restart();
        assert_eq!(["offset", "other"].map(|name| store.value::<u8>(name).succeeds()), [Some(2), None]);
    });
}

#[test]
fn a_subagents_result_goes_to_its_thread_which_is_bound_until_it_is_closed() {
    on_each_backend(|store| {
        let group = Chat { is_group: true, has_threads: true, ..chat("group") };
        let thread = Chat { thread: Some("7".into()), ..group.clone() };
        let parent = store.start(NewRequest { chat: Some(group.clone()), ..request("main", "hello") });
        let spec = ChildSpec { stays: true, ..spec() };
        let threaded = NewChild { spec, thread: Some((group.clone(), "opening".into())), ..child("child") };
        let id = store.spawned(&parent, threaded).session;
        let binding = || (store.thread_of(id).succeeds(), store.bound_to(&thread).succeeds().map(|bound| bound.id));
        assert_eq!(binding(), (Some(group.clone()), None));

        let first = store.outbox().succeeds().remove(0);
        store.set_thread(Outgoing { text: "reworded".into(), ..first }, thread.clone()).succeeds();
        assert_eq!(binding(), (Some(thread.clone()), Some(id)));
        store.says(id, "found");
        assert_eq!(store.queued(), [(group, "reworded".into()), (thread.clone(), "found".into())]);
        assert_eq!(store.outbox().succeeds().iter().map(|message| message.bound).collect::<Vec<_>>(), [Some(id); 2]);
        store.close_child(id, result(&parent)).succeeds();
        assert_eq!(binding(), (None, None));
    });
}

#[test]
fn a_sender_is_paired_on_one_account_from_approval_until_revocation() {
    on_each_backend(|store| {
        let accounts = [chat("ann"), Chat { account: "bot2".into(), ..chat("ann") }];
        let paired = || accounts.each_ref().map(|chat| store.is_paired(chat, "ann").succeeds());
        assert!(ask_to_pair(store, "ann"));
        assert_eq!(store.unchanged_by(|| approve(store, Channel::Telegram, "ANN")), None);
        assert_eq!(paired(), [false, false]);
        assert_eq!(approve(store, Channel::Discord, "aNn"), Some("ann".into()));
        assert_eq!(store.queued(), ["your code", "welcome"].map(|text| (chat("ann"), text.into())));
        store.clock.pass(2 * HOUR);
        assert_eq!(paired(), [true, false]);
        let revoke = || store.revoke_pairing(Channel::Discord, "ann".into()).succeeds();
        assert_eq!(([revoke(), revoke()], paired()), ([true, false], [false, false]));
    });
}

#[test]
fn open_codes_are_few_one_for_each_sender_and_expire() {
    on_each_backend(|store| {
        let codes =
            || store.pairings(HOUR).succeeds().into_iter().filter_map(|pairing| pairing.code).collect::<Vec<_>>();
        assert!(ask_to_pair(store, "ann"));
        assert!(!store.unchanged_by(|| ask_to_pair(store, "ann")));
        store.clock.pass(MINUTE);
        assert!(ask_to_pair(store, "bob"));
        assert!(!store.unchanged_by(|| ask_to_pair(store, "eve")));
        assert_eq!(codes(), ["ANN", "BOB"]);
        store.clock.pass(HOUR - MINUTE);
        assert_eq!((approve(store, Channel::Discord, "ANN"), codes()), (None, vec!["BOB".into()]));
        assert!(ask_to_pair(store, "eve"));
    });
}
