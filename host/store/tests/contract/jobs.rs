//! Scheduled jobs.

use creel_core::AgentId;
use creel_store::{ConfigJob, Error, Job, Maker, NotAdded};

use crate::fixture::{Fixture, START, Wait, on_each_backend};
use crate::samples::*;

#[track_caller]
fn add(store: &Fixture, job: Job) {
    let session = key(&job.name);
    store.add_job(job, session, 10, None).succeeds().unwrap();
}

fn config_job(name: &str, found: Option<Job>) -> ConfigJob {
    let job = Job { maker: Maker::Config, ..job(name) };
    ConfigJob { job, found, new_name_for_found: None, earlier_session: None }
}

#[test]
fn jobs_are_listed_by_name_and_come_due_soonest_first() {
    on_each_backend(|store| {
        let at = |name, next_at| Job { next_at, ..job(name) };
        let jobs = [at("a", Some(20)), at("b", Some(10)), at("c", Some(21)), at("d", None)];
        for job in jobs.iter().rev() {
            add(store, job.clone());
        }
        assert_eq!(store.jobs(None).succeeds(), jobs);
        assert_eq!(store.jobs(Some(other_agent())).succeeds(), []);
        assert_eq!(store.due_jobs(20).succeeds(), [jobs[1].clone(), jobs[0].clone()]);
        assert!(store.damaged_jobs().succeeds().is_empty());
    });
}

#[test]
fn a_job_that_is_declined_changes_nothing() {
    on_each_backend(|store| {
        let turn = store.root("busy");
        store.idle("idle");
        add(store, job("taken"));
        let declined = |name, session, most| {
            store.unchanged_by(|| store.add_job(job(name), key(session), most, Some(result(&turn))).succeeds())
        };
        assert_eq!(declined("taken", "idle", 10), Err(NotAdded::NameTaken));
        assert_eq!(declined("new", "idle", 1), Err(NotAdded::TooMany));
        assert_eq!(declined("new", "busy", 10), Err(NotAdded::EarlierIsRunning));
    });
}

#[test]
fn a_new_job_inherits_no_session_and_the_configs_jobs_do_not_count_against_it() {
    on_each_backend(|store| {
        let turn = store.root("main");
        store.idle("job");
        store.put_config_job(config_job("config", None)).succeeds();
        assert_eq!(
            store.commit_of(store.add_job(job("job"), key("job"), 1, Some(result(&turn)))).archived,
            ["uuid-job"]
        );
        assert_eq!(store.job(&AgentId::main(), "job").succeeds(), Some(job("job")));
        let replaced = Job { maker: Maker::Config, ..job("job") };
        store.unchanged_by(|| store.remove_found_job(replaced, result(&turn)).fails_with(Error::Conflict));
        store.commit_of(store.remove_found_job(job("job"), result(&turn)));
        store.remove_job(AgentId::main(), "config".into()).succeeds();
        assert_eq!(store.jobs(None).succeeds(), []);
        assert_eq!(store.job(&AgentId::main(), "job").succeeds(), None);
        assert_eq!(store.texts(turn.session), ["hello", "result", "result"]);
    });
}

#[test]
fn a_jobs_run_commits_with_its_next_time_so_it_cannot_be_posted_twice() {
    on_each_backend(|store| {
        add(store, job("job"));
        let next = Job { next_at: Some(2 * HOUR), ..job("job") };
        let run = || store.run_job(job("job"), Some(next.clone()), request("job", "work"), None);
        let id = run().succeeds();
        store.unchanged_by(|| run().fails_with(Error::Conflict));
        assert_eq!(store.jobs(None).succeeds(), [Job { last_at: Some(START), last_request: Some(id), ..next }]);
        assert_eq!(store.mail_count(store.request(id).succeeds().session).succeeds(), 1);
    });
}

#[test]
fn a_change_to_a_job_that_has_changed_since_it_was_read_is_a_conflict() {
    on_each_backend(|store| {
        add(store, job("job"));
        let changed = Job { error: Some("why".into()), ..job("job") };
        store.update_job(job("job"), Some(changed.clone())).succeeds();
        store.unchanged_by(|| {
            store.update_job(job("job"), None).fails_with(Error::Conflict);
            store.put_config_job(config_job("job", Some(job("job")))).fails_with(Error::Conflict);
            store.put_config_job(config_job("job", None)).fails_with(Error::Conflict);
        });
        store.update_job(changed.clone(), None).succeeds();
        store.update_job(changed.clone(), Some(changed)).fails_with(Error::Conflict);
        assert_eq!(store.jobs(None).succeeds(), []);
    });
}

#[test]
fn a_job_of_the_config_takes_over_a_name_once_its_session_is_quiet() {
    on_each_backend(|store| {
        add(store, job("job"));
        let turn = store.root("job");
        let put = || {
            let plain = config_job("job", Some(job("job")));
            let put =
                ConfigJob { new_name_for_found: Some("moved".into()), earlier_session: Some(key("job")), ..plain };
            store.put_config_job(put).succeeds()
        };
        assert!(!store.unchanged_by(put));
        store.finish(&turn, "done");
        assert!(put());
        assert_eq!(store.jobs(None).succeeds(), [config_job("job", None).job, job("moved")]);
        assert!(store.session(turn.session).succeeds().archived);
    });
}
