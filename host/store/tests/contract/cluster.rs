//! Several gateways on one PostgreSQL store.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use creel_core::{RandomIds, SystemClock};
use creel_grants::budget::Charge;
use creel_store::{Error, Membership, Posted, Role, SessionId, Setting, Standing, Store, Turn, Work};
use tempfile::TempDir;

use crate::fixture::{ROOT_TIMEOUT, Wait, home_in, membership};
use crate::postgres::{Postgres, psql};
use crate::samples::*;

struct Cluster {
    url: String,
    home: TempDir,
}

impl Cluster {
    fn new() -> Self {
        Self { url: Postgres::shared().new_store(), home: tempfile::tempdir().unwrap() }
    }

    fn join(&self, serves: bool, setting: Setting) -> Store {
        let membership = Membership { serves, setting, ..membership(&self.url) };
        Store::join(&home_in(self.home.path()), &membership, Role::Drive, Arc::new(SystemClock), Arc::new(RandomIds))
            .unwrap()
    }

    fn gateway(&self) -> Store {
        self.join(true, Setting::default())
    }
}

fn config(digest: &str) -> Setting {
    Setting { config: digest.into(), ..Setting::default() }
}

fn post(node: &Store, name: &str) -> SessionId {
    let Posted::New { session, .. } = node.post_request(request(name, "hello")).succeeds() else { panic!() };
    session
}

fn begin(node: &Store, session: SessionId) -> Option<Turn> {
    node.begin_turn(session, ROOT_TIMEOUT).succeeds().map(|begun| begun.turn)
}

#[track_caller]
fn eventually(holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "what the test waited for never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn any_gateway_may_take_a_session_and_one_at_a_time_does() {
    let cluster = Cluster::new();
    let (a, b) = (cluster.gateway(), cluster.gateway());
    assert_eq!([a.standing(), b.standing()], [Standing::Leads, Standing::Works]);
    let main = post(&a, "main");
    let turn = begin(&b, main).unwrap();
    assert!(begin(&a, main).is_none() && matches!(a.next_work(main).succeeds(), Work::Nothing));
    assert_eq!([a.runnable().succeeds(), b.runnable().succeeds()], [vec![], vec![main]]);
    a.record_result(result(&turn)).fails_with(Error::Stopped);

    b.release(main).succeeds();
    b.record_result(result(&turn)).fails_with(Error::Stopped);
    assert_eq!(begin(&a, main).unwrap().id, turn.id);
    assert_eq!(a.nodes().succeeds().iter().map(|node| node.sessions).collect::<Vec<_>>(), [1, 0]);
}

#[test]
fn a_node_that_was_taken_for_dead_can_write_nothing_for_its_turn_even_once_it_is_back() {
    let cluster = Cluster::new();
    let (a, b) = (cluster.gateway(), cluster.gateway());
    let turn = begin(&a, post(&a, "main")).unwrap();
    // This is what the others do once its lease has run out.
    psql(&cluster.url, "DELETE FROM nodes WHERE number = 1; UPDATE sessions SET node = NULL");
    let is_fenced = || {
        a.record_result(result(&turn)).fails_with(Error::Stopped);
        a.charge(&turn, Charge::Step).fails_with(Error::Stopped);
        a.end_turn(&turn, answer("late")).fails_with(Error::Stopped);
        assert!(!a.is_open(turn.id).succeeds());
    };
    is_fenced();
    assert_eq!(begin(&b, turn.session).unwrap().id, turn.id);
    eventually(|| {
        a.nodes().succeeds().len() == 2 && [a.standing(), b.standing()] == [Standing::Works, Standing::Leads]
    });
    is_fenced();
    b.end_turn(&turn, answer("done")).succeeds();
}

#[test]
fn other_nodes_hear_of_a_commit_after_what_was_broadcast_before_it() {
    let cluster = Cluster::new();
    let (_first, listener, speaker) = (cluster.gateway(), cluster.gateway(), cluster.gateway());
    let (tell, told) = mpsc::channel();
    listener.on_remote_changes(move |remote| tell.send(remote).unwrap_or_default());
    // It has begun to listen once it hears anything.
    eventually(|| {
        speaker.broadcast(|| Some("anyone?".into()));
        told.try_recv().is_ok()
    });
    let said = ["短".repeat(10_000), "\0".into(), "短".repeat(10_000)];
    said.iter().for_each(|text| speaker.broadcast(|| Some(text.clone())));
    let main = post(&speaker, "main");
    listener.hear_all().succeeds();
    let remote: Vec<_> = told.try_iter().collect();
    let heard: Vec<_> = remote.iter().flat_map(|remote| &remote.broadcasts).filter(|text| *text != "anyone?").collect();
    assert!(heard == said.iter().collect::<Vec<_>>() && remote.last().unwrap().woken.contains(&main));
}

#[test]
fn a_gateway_with_another_config_or_workspace_takes_no_work_and_never_the_lead() {
    let (cluster, workspace) = (Cluster::new(), tempfile::tempdir().unwrap());
    let with_workspace = Setting { workspaces: vec![workspace.path().into()], ..Setting::default() };
    let first = cluster.join(true, with_workspace.clone());
    let (other_config, other_disk) = (cluster.join(true, config("other")), cluster.gateway());
    let main = post(&first, "main");
    for (node, cause) in [(&other_config, "its config is not"), (&other_disk, "does not share /")] {
        assert!(node.post_request(request("new", "hello")).fails().to_string().contains(cause));
        assert!(begin(node, main).is_none() && matches!(node.next_work(main).succeeds(), Work::Nothing));
    }
    drop(first);
    let beats = other_config.version().succeeds();
    eventually(|| other_config.version().succeeds() > beats + 2);
    let second = cluster.join(true, with_workspace.clone());
    assert_eq!(second.standing(), Standing::Leads);
    other_config.follow_config(with_workspace);
    eventually(|| other_config.standing() == Standing::Works);
}

#[test]
fn a_commands_tree_goes_to_no_gateway_with_another_config() {
    let cluster = Cluster::new();
    let gateway = cluster.join(true, config("usual"));
    let (same, narrower) = (cluster.join(false, config("usual")), cluster.join(false, config("narrower")));
    let trees = [post(&same, "same"), post(&narrower, "narrower")];
    assert_eq!(trees.map(|tree| begin(&gateway, tree).is_some() || gateway.adopt(tree).succeeds()), [false; 2]);
    trees.iter().for_each(|tree| gateway.release(*tree).succeeds());
    drop((same, narrower));
    assert_eq!(trees.map(|tree| gateway.adopt(tree).succeeds()), [true, false]);
    assert!(cluster.join(false, config("narrower")).adopt(trees[1]).succeeds());
}

#[test]
fn a_store_of_a_later_format_is_refused() {
    let cluster = Cluster::new();
    drop(cluster.gateway());
    psql(&cluster.url, "UPDATE creel_format SET version = 99");
    for role in [Role::Drive, Role::Edit, Role::Look] {
        let (home, membership) = (home_in(cluster.home.path()), membership(&cluster.url));
        let opened = Store::join(&home, &membership, role, Arc::new(SystemClock), Arc::new(RandomIds));
        assert!(matches!(opened, Err(Error::TooNew { found: 99, .. })));
    }
}
