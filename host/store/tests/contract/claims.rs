//! What a run holds for itself while it is live.

use std::path::Path;

use creel_grants::Claim;
use creel_store::{NewChild, NotSpawned, SessionId};

use crate::fixture::{Fixture, Wait, on_each_backend};
use crate::samples::*;

fn claiming(name: &str, paths: &[&str], binds_other_trees: bool) -> NewChild {
    let claims = paths.iter().map(|path| (Claim::Path(path.into()), binds_other_trees)).collect();
    NewChild { claims, ..child(name) }
}

fn is_barred(store: &Fixture, session: Option<SessionId>, path: &str) -> bool {
    store.claim_holder(session, &|claim| claim.covers_path(Path::new(path))).unwrap().is_some()
}

#[test]
fn a_claim_binds_all_but_its_holder_and_its_descendants_until_its_run_ends() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let holder = store.begin(store.spawned(&parent, claiming("holder", &["/a"], false)).session);
        let below = store.spawned(&holder, child("below")).session;
        let sibling = store.spawned(&parent, child("sibling")).session;
        let barred = |path| [parent.session, sibling, holder.session, below].map(|id| is_barred(store, Some(id), path));
        assert_eq!([barred("/a/file"), barred("/b")], [[true, true, false, false], [false; 4]]);
        store.kill_children(&parent, None).succeeds();
        assert_eq!(barred("/a/file"), [false; 4]);
    });
}

#[test]
fn a_claim_binds_other_trees_only_if_it_says_so() {
    on_each_backend(|store| {
        let parent = store.root("main");
        store.spawned(&parent, claiming("narrow", &["/narrow"], false));
        store.spawned(&parent, claiming("wide", &["/wide"], true));
        for outsider in [Some(store.idle("outsider")), None] {
            assert_eq!(["/narrow", "/wide"].map(|path| is_barred(store, outsider, path)), [false, true]);
        }
    });
}

#[test]
fn an_overlapping_claim_is_declined_unless_its_run_comes_after_the_holder() {
    on_each_backend(|store| {
        let parent = store.root("main");
        let holder = store.spawned(&parent, claiming("holder", &["/a"], false));
        let rival = || claiming("rival", &["/free", "/a/b"], false);
        let declined = store.unchanged_by(|| store.spawn(rival(), result(&parent)).succeeds());
        assert!(matches!(&declined, Err(NotSpawned::Claimed(1, run)) if run.id == holder.id), "{declined:?}");
        assert!(!is_barred(store, Some(parent.session), "/free"));

        let between = store.spawned(&parent, NewChild { after: vec![holder.id], ..child("between") });
        store.spawned(&parent, NewChild { after: vec![between.id], ..rival() });
        assert!(!is_barred(store, Some(holder.session), "/a/b"));
    });
}
