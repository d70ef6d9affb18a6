//! Finding, listing, archiving, restoring, importing and deleting sessions.

use creel_core::{AgentId, Message, Status};
use creel_grants::budget::Ceiling;
use creel_store::{
    Error, ImportedSession, NewRequest, Restored, Retention, SessionFilter, SessionId, SessionPage, SessionRef,
    SessionTraits,
};

use crate::fixture::{Fixture, START, Wait, ids, on_each_backend};
use crate::samples::*;

fn successor(name: &str) -> SessionRef {
    SessionRef { uuid: format!("successor-{name}"), ..session(name) }
}

fn is_archived(store: &Fixture, id: SessionId) -> bool {
    store.session(id).succeeds().archived
}

#[test]
fn a_reference_to_a_session_that_is_no_longer_current_is_a_conflict() {
    on_each_backend(|store| {
        let all_conflict = |stale: SessionRef| {
            store.unchanged_by(|| {
                store.open_session(stale.clone()).fails_with(Error::Conflict);
                store.set_model(stale.clone(), Some("model".into())).fails_with(Error::Conflict);
                store.open_request(stale.clone(), Ceiling::default()).fails_with(Error::Conflict);
                store
                    .post_request(NewRequest { session: stale, ..request("main", "hello") })
                    .fails_with(Error::Conflict);
            });
        };
        let first = store.open_session(session("main")).succeeds();
        assert_eq!(store.open_session(first.reference()).succeeds().id, first.id);
        all_conflict(successor("main"));
        store.archive(first.id).succeeds();
        all_conflict(first.reference());
        assert_ne!(store.open_session(successor("main")).succeeds().id, first.id);
        all_conflict(first.reference());
    });
}

#[test]
fn a_key_finds_the_current_session_or_else_the_newest_and_a_uuid_finds_any() {
    on_each_backend(|store| {
        let find = |name| store.find_session(name).succeeds().map(|session| session.id);
        let [old, new] = [session("main"), successor("main")].map(|wanted| {
            let id = store.open_session(wanted).succeeds().id;
            store.archive(id).succeeds();
            id
        });
        assert_eq!(["agent:main:main", "uuid-main", "nobody"].map(find), [Some(new), Some(old), None]);
        assert!(store.current_session(&key("main")).succeeds().is_none());
        store.restore(old).succeeds();
        assert_eq!(find("agent:main:main"), Some(old));
    });
}

#[test]
fn a_choice_of_model_makes_its_session_and_can_be_taken_back() {
    on_each_backend(|store| {
        for model in [Some("model".to_string()), None] {
            store.set_model(session("main"), model.clone()).succeeds();
            assert_eq!(store.current_session(&key("main")).succeeds().unwrap().model, model);
        }
    });
}

#[test]
fn sessions_are_listed_by_last_activity_filtered_and_paged() {
    on_each_backend(|store| {
        let archived = store.idle("archived");
        store.archive(archived).succeeds();
        store.clock.pass(1);
        let parent = store.root("main");
        store.clock.pass(1);
        let labelled = store.spawned(&parent, child("child")).session;
        store.clock.pass(1);
        let others = store.open_session(other_agents_session()).succeeds().id;
        store.clock.pass(1);
        store.finish(&parent, "started");
        let main = parent.session;

        let list = |filter| ids(store.sessions(filter).succeeds());
        let any = SessionFilter::default;
        assert_eq!(list(any()), [main, others, labelled]);
        assert_eq!(list(SessionFilter { archived_too: true, ..any() }), [main, others, labelled, archived]);
        assert_eq!(list(SessionFilter { agent: Some(other_agent()), ..any() }), [others]);
        assert_eq!(list(SessionFilter { label: Some("child".into()), ..any() }), [labelled]);

        let page = |page| ids(store.session_page(page).succeeds());
        let first = || SessionPage {
            only: SessionTraits::default(),
            roots_only: false,
            archived: false,
            after: None,
            limit: 2,
        };
        assert_eq!(page(first()), [main, others]);
        assert_eq!(page(SessionPage { after: Some((START + 3, others)), ..first() }), [labelled]);
        let only = |only| page(SessionPage { only, limit: 5, ..first() });
        let own = || SessionTraits { agent: Some(AgentId::main()), ..SessionTraits::default() };
        assert_eq!(page(SessionPage { only: own(), roots_only: true, ..first() }), [main]);
        assert_eq!(only(SessionTraits { status: Some(Status::Cancelled), ..own() }), []);
        assert_eq!(only(SessionTraits { status: Some(store.status(labelled)), ..own() }), [labelled]);
        assert_eq!(
            only(SessionTraits { since: Some(START + 3), until: Some(START + 4), ..Default::default() }),
            [others]
        );
        assert_eq!(page(SessionPage { archived: true, ..first() }), [archived]);

        let tree = |before, limit| ids(store.tree_page(main, before, limit).succeeds());
        assert_eq!([tree(None, 1), tree(Some(labelled), 5)], [[labelled], [main]]);
    });
}

#[test]
fn a_tree_with_work_is_archived_only_with_a_stop_and_stays_readable() {
    on_each_backend(|store| {
        let parent = store.root("main");
        store.spawned(&parent, child("child"));
        store.finish(&parent, "started");
        assert!(!store.unchanged_by(|| store.archive(parent.session).succeeds()));
        assert_eq!(store.commit_of(store.stop_and_archive(parent.session)).archived, ["uuid-main", "uuid-child"]);
        assert_eq!(store.status(parent.session), Status::Cancelled);
        assert_eq!(store.texts(parent.session), ["hello", "result"]);
    });
}

#[test]
fn a_restore_brings_back_what_was_archived_together_if_its_place_is_free() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let main = parent.session;
        let [earlier, along] = ["earlier", "along"].map(|name| store.spawned(&parent, child(name)).session);
        store.stop_and_archive(earlier).succeeds();
        store.clock.pass(SECOND);
        store.stop_and_archive(main).succeeds();
        let usurper = store.open_session(successor("main")).succeeds().id;
        store.unchanged_by(|| {
            assert!(matches!(store.restore(along).succeeds(), Restored::ParentArchived(found) if found.id == main));
            assert!(matches!(store.restore(main).succeeds(), Restored::KeyTaken(found) if found.id == usurper));
        });
        store.archive(usurper).succeeds();
        assert!(matches!(store.restore(main).succeeds(), Restored::Sessions(2)));
        assert_eq!([main, along, earlier].map(|id| is_archived(store, id)), [false, false, true]);
    });
}

#[test]
fn an_import_happens_once_and_displaces_no_session() {
    on_each_backend(|store| {
        let import = |session, archived| {
            let past = vec![(5, Message::user("past"))];
            store.import_session(ImportedSession { session, label: None, archived, past }).succeeds()
        };
        assert!(import(session("main"), false) && import(successor("main"), false) && import(session("old"), true));
        assert!(!store.unchanged_by(|| import(session("main"), false)));
        let found =
            ["uuid-main", "successor-main", "uuid-old"].map(|uuid| store.find_session(uuid).succeeds().unwrap());
        assert_eq!(store.texts(found[0].id), ["past"]);
        assert_eq!(found.map(|session| session.archived), [false, true, true]);
    });
}

#[test]
fn a_delete_removes_a_subtree_and_its_parent_still_hears_of_the_run() {
    on_each_backend(|store| {
        let root = store.root("main");
        let run = store.spawned(&root, child("middle"));
        let turn = store.begin(run.session);
        let leaf = store.spawned(&turn, child("leaf")).session;
        assert_eq!(ids(store.delete(run.session).succeeds()), [run.session, leaf]);
        store.session(leaf).fails_with(Error::Missing);
        store.delete(leaf).fails_with(Error::Missing);
        store.record_result(result(&turn)).fails_with(Error::Stopped);
        assert_eq!((store.messages(run.session), store.live_run_count(root.session).succeeds()), (vec![], 0));
        store.take_steering(&root, true).succeeds();
        assert_eq!(store.announces(root.session).iter().map(|run| run.status).collect::<Vec<_>>(), [Status::Cancelled]);
    });
}

#[test]
fn sessions_expire_by_their_own_rule_never_with_work_and_a_restore_renews_them() {
    on_each_backend(|store| {
        let busy = store.root("busy");
        let finished = store.spawned(&busy, child("finished")).session;
        store.says(finished, "done");
        let [idle, used] = ["idle", "used"].map(|name| store.idle(name));
        let archived_after = |span| {
            store.clock.pass(span);
            store
                .archive_expired(Retention { finished_subagent: MINUTE, idle: 2 * MINUTE, total: 3 * MINUTE })
                .succeeds();
            [finished, idle, used, busy.session].map(|id| is_archived(store, id))
        };
        assert_eq!(archived_after(MINUTE - 1), [false, false, false, false]);
        assert_eq!(archived_after(1), [true, false, false, false]);
        store.idle("used");
        assert_eq!(archived_after(MINUTE), [true, true, false, false]);
        store.idle("used");
        assert_eq!(archived_after(MINUTE), [true, true, true, false]);
        store.restore(used).succeeds();
        assert_eq!(archived_after(MINUTE), [true, true, false, false]);
    });
}
