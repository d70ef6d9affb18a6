//! Archives go both ways between the built-in commands and the real ones.

use super::exec;
use crate::support::*;

/// Runs `script` in the workspace with the machine's bash, and gives its stdout.
#[track_caller]
fn real(world: &World, script: &str) -> String {
    let mut bash = world.command("/bin/bash");
    bash.current_dir(world.path("ws")).envs([("PATH", "/usr/bin:/bin"), ("LC_ALL", "C.UTF-8"), ("TZ", "UTC")]);
    let output = bash.args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn with_a_tree() -> World {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(1));
    world.write("ws/tree/random", std::iter::repeat_with(|| random.u8(..)).take(300_000).collect::<Vec<_>>());
    world.write("ws/tree/zeros", vec![0; 3 << 20]);
    world.write(&format!("ws/tree/{0}/{0}/说明 书.txt", "long".repeat(20)), b"caf\xe9\r\n");
    world.write("ws/tree/empty", "");
    std::fs::create_dir(world.path("ws/tree/hollow")).unwrap();
    world
}

#[test]
fn what_either_side_packs_the_other_unpacks_unchanged() {
    let pairs = [
        ("zip -qr a.zip tree", "unzip -q a.zip -d out"),
        ("zip -q0 a.zip tree/empty; zip -qr9 a.zip tree", "unzip -tq a.zip; unzip -q a.zip -d out"),
        ("ln -s empty tree/link; tar cf a.tar tree", "tar xf a.tar -C out; test -L out/tree/link"),
        ("tar czf a.tgz tree", "tar xf a.tgz -C out"),
        ("tar cjf a.tbz tree", "tar -xjf a.tbz -C out"),
        ("tar c tree > a; (head -c 999 a | gzip; tail -c +1000 a | gzip) > b.gz", "zcat b.gz | tar x -C out"),
        ("tar c tree | bzip2 > a.bz2", "bunzip2 a.bz2; tar xf a -C out"),
    ];
    let world = with_a_tree();
    let run = |is_real: bool, script: &str| {
        if is_real { real(&world, script) } else { exec(&world, &format!("set -e; {script}")).ok() }
    };
    for (pack, unpack) in pairs {
        for real_packs in [true, false] {
            real(&world, "rm -rf a a.* b.* out tree/link; mkdir out");
            run(real_packs, pack);
            run(!real_packs, unpack);
            real(&world, "diff -r tree out/tree");
        }
    }
}

#[test]
fn a_real_archive_is_listed_as_the_real_commands_list_it() {
    let world = with_a_tree();
    real(&world, "ln tree/empty tree/second; tar --format=pax -czf a.tgz tree; zip -qr a.xlsx tree");
    let listings =
        "tar tf a.tgz; tar tvf a.tgz; unzip -l a.xlsx; unzip -Z1 a.xlsx; unzip -p a.xlsx tree/random | md5sum";
    assert_eq!(exec(&world, listings).ok(), real(&world, listings));
    exec(&world, "mkdir out; tar xf a.tgz -C out && diff -r tree out/tree").ok();
}

#[test]
fn a_zip_keeps_the_exact_time_across_zones() {
    let world = World::new();
    // Info-ZIP rounds the MS-DOS time of this second up, into the next minute. With `-X` it stores no other.
    real(&world, "touch -d '2026-03-04 05:06:59' file; TZ=JST-9 zip -q real.zip file; zip -qX dos.zip file");
    exec(&world, "TZ=JST-9 zip -q own.zip file").ok();
    for (archive, time) in [("real", "05:06:59"), ("own", "05:06:59"), ("dos", "05:07:00")] {
        let listings = format!("unzip -l {archive}.zip; TZ=EST5 unzip -l {archive}.zip");
        assert_eq!(exec(&world, &listings).ok(), real(&world, &listings));
        exec(&world, &format!("unzip -qo {archive}.zip -d ours")).ok();
        let script = format!("unzip -qo {archive}.zip -d theirs; date -r ours/file +%T; date -r theirs/file +%T");
        assert_eq!(real(&world, &script), format!("{time}\n{time}\n"), "{archive}");
    }
}

#[test]
fn a_damaged_or_encrypted_archive_fails_with_the_cause_and_replaces_nothing() {
    let world = with_a_tree();
    real(&world, "tar cf a.tar tree/random; head -c 9000 a.tar > cut.tar; gzip < a.tar | head -c 9000 > cut.gz");
    real(&world, "zip -qP secret locked.zip tree/random; mkdir sub; cd sub; tar cPf ../up.tar ../a.tar");
    let before = world.snapshot("ws");
    for (script, cause) in [
        ("tar xf cut.tar", "unexpected end"),
        ("tar xf cut.gz", "tar: "),
        ("gunzip cut.gz", "cut.gz: "),
        ("tar xf tree/random", "not a tar archive"),
        ("unzip a.tar", "a.tar: "),
        ("unzip -o locked.zip", "assword"),
        ("tar xf up.tar -C sub", "may not hold '..'"),
    ] {
        exec(&world, script).ends(1, &[cause]);
        assert!(world.snapshot("ws") == before, "{script}");
    }
}
