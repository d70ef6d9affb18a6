//! Reading the past: transcripts, the journal and search.

use creel_store::{Entry, Happened, Logged};

use crate::fixture::{Fixture, Wait, on_each_backend};
use crate::samples::*;

fn texts(entries: impl IntoIterator<Item = Entry>) -> Vec<String> {
    entries.into_iter().map(|entry| entry.message.text().into()).collect()
}

fn events(logged: Vec<Logged>) -> Vec<String> {
    let describe = |event: Logged| match event.what {
        Happened::Status(status) => format!("{} is {status}", event.session.key.name()),
        Happened::Entry(entry) => format!("{}: {}", event.session.key.name(), entry.message.text()),
        Happened::Approval(approval) => approval.id,
    };
    logged.into_iter().map(describe).collect()
}

fn search(store: &Fixture, query: &str, limit: usize) -> Vec<String> {
    texts(store.search(words(query, limit)).succeeds().into_iter().map(|hit| hit.entry))
}

#[test]
fn a_transcript_is_paged_in_both_directions() {
    on_each_backend(|store| {
        let turn = store.root("main");
        store.root("other");
        let [one, two, _] = ["one", "two", "three"].map(|text| store.record_reply(&turn, reply(text, &[])).succeeds());
        assert_eq!(texts(store.entries_after(turn.session, one).succeeds()), ["two", "three"]);
        assert_eq!(texts(store.entries_before(turn.session, None, 2).succeeds()), ["three", "two"]);
        assert_eq!(texts(store.entries_before(turn.session, Some(two), 5).succeeds()), ["one", "hello"]);
    });
}

#[test]
fn the_journal_gives_each_event_once_in_order_and_skips_deleted_sessions() {
    on_each_backend(|store| {
        let (start, _) = store.journal_span().succeeds();
        store.idle("main");
        store.delete(store.idle("deleted")).succeeds();
        let (first, cursor) = store.journal(start, 2).succeeds();
        assert_eq!(events(first), ["main is queued", "main: hello"]);
        store.restart();
        let (rest, end) = store.journal(cursor, 100).succeeds();
        assert_eq!(events(rest), ["main is running", "main is idle"]);
        assert_eq!(store.journal_span().succeeds(), (start, end));
        let (none, same) = store.journal(end, 100).succeeds();
        assert_eq!((none.len(), same), (0, end));
    });
}

#[test]
fn a_search_finds_entries_with_every_word_newest_first_and_has_no_syntax() {
    on_each_backend(|store| {
        let turn = store.start(request("main", "Red fox"));
        assert_eq!(search(store, "fox", 10), ["Red fox"]);
        store.record_reply(&turn, reply("a fox that is red", &[])).succeeds();
        store.record_reply(&turn, reply("红色的狐狸", &["argument"])).succeeds();
        assert_eq!(search(store, "red fox", 10), ["a fox that is red", "Red fox"]);
        assert_eq!(search(store, "\"red (fox*", 1), ["a fox that is red"]);
        assert_eq!([search(store, "狐狸", 10), search(store, "argument", 10)], [["红色的狐狸"]; 2]);
        assert_eq!(["red OR wolf", "*", ""].map(|query| search(store, query, 10).len()), [0; 3]);
        store.delete(turn.session).succeeds();
        assert_eq!(search(store, "fox", 10).len(), 0);
    });
}
