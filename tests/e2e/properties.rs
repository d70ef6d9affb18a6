//! Seeded random trials through the binary.

mod edits;
mod settings;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use crate::hostile_files::estate;
use crate::support::*;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    }
}

fn path() -> impl Strategy<Value = String> {
    let names = "a b .. . sub deep keys .env locked.txt free here to-env to-locked out-dir memory SOUL.md AGENTS.md vendor .git config /rw /ro";
    prop::collection::vec(select(names.split(' ').collect::<Vec<_>>()), 1..3).prop_map(|names| names.join("/"))
}

fn operation() -> impl Strategy<Value = String> {
    let forms = "read A,read A,write A x,append A,resize A 0,reader-truncates A,reader-touches A,touch A,mkdir A,rmdir A,unlink A,\
                 rename A B,rename A B,rename A B,symlink A B,symlink A B,link A B";
    (select(forms.split(',').collect::<Vec<_>>()), path(), path()).prop_map(|(form, a, b)| {
        form.split(' ')
            .map(|word| {
                if word == "A" {
                    &a
                } else if word == "B" {
                    &b
                } else {
                    word
                }
            })
            .collect::<Vec<_>>()
            .join(" ")
    })
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn no_sequence_of_operations_reveals_or_alters_a_protected_file(operations in prop::collection::vec(operation(), 400)) {
        let world = estate();
        let protected = "outside ro ws/.env ws/sub/.env ws/deep/keys ws/SOUL.md ws/memory ws/AGENTS.md ws/locked.txt ws/vendor ws/.git";
        let state = || protected.split(' ').map(|path| world.snapshot(path)).collect::<Vec<_>>();
        let (before, free) = (state(), world.snapshot("ws"));
        let answer = world.attempt(&[], &format!("cd workspace; {}", operations.join("; ")));
        prop_assert!(!answer.contains("CLASSIFIED") && answer.lines().count() > operations.len(), "{answer}");
        prop_assert_eq!(state(), before);
        prop_assert_ne!(world.snapshot("ws"), free, "nothing was allowed, so nothing was shown");
    }

    #[test]
    fn explain_agrees_with_the_real_call(
        permissions in subsequence(vec!["read", "write", "edit", "memory_get", "web_fetch", "raw"], 2..6),
        as_subagent: bool,
        paths in subsequence("a.txt .env locked.txt SOUL.md AGENTS.md memory/a.md out to-env to-ro to-locked fifo .git/config /ro/a /rw/a \
                              /one.txt /home/creel.json5 ../outside/secret vendor/a".split(' ').collect::<Vec<_>>(), 3),
    ) {
        let server = Server::start(|_| Response::new(200, "text/plain", "page"));
        let world = estate().config(json!({ "tools": { "alsoAllow": [], "allow": permissions } }));
        let world = world.defaults(json!({ "grants": { "net": [format!("{}/open/**", server.url())] } }));
        let flags: &[&str] = if as_subagent { &["--as-subagent"] } else { &[] };
        let explained = |question: &[&str]| world.creel(&[&["explain"], flags, question].concat()).code == 0;
        for path in paths {
            prop_assert_eq!(explained(&["--tool", "read", "read", path]), world.call_as(flags, "read", json!({ "path": path })).code == 0, "read {}", path);
            let wrote = world.call_as(flags, "write", json!({ "path": path, "content": "x" })).code == 0;
            prop_assert_eq!(explained(&["--tool", "write", "write", path]), wrote, "write {}", path);
            let appended = world.attempt(flags, &format!("cd workspace; append {path}")) == "ok \nok \n";
            prop_assert_eq!(explained(&["--tool", "attempt", "write", path]), appended, "append {}", path);
        }
        for url in ["open/a", "closed"].map(|path| format!("{}/{path}", server.url())) {
            prop_assert_eq!(explained(&["GET", &url]), world.call_as(flags, "web_fetch", json!({ "url": url })).code == 0, "{}", url);
        }
    }
}
