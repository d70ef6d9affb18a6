//! At each of the shell's limits a script gets the whole answer, or is stopped and told the limit.

use creel_runtime::{Options, Runtime};

use crate::support::*;

/// Each script's text, and whether it failed. One process runs them all.
async fn run_all(world: &World, scripts: impl IntoIterator<Item = String>) -> Vec<(String, bool)> {
    let caller = Runtime::open(Options::default().home(world.path("home"))).unwrap().caller(None).unwrap();
    let mut results = Vec::new();
    for script in scripts {
        let output = caller.call("exec", &json!({ "command": script }).to_string()).await;
        results.push((output.to_text().into_owned(), output.is_error));
    }
    results
}

fn with_large_files() -> World {
    let world = World::new().defaults(json!({ "grants": { "limits": { "timeoutSeconds": 600 } } }));
    world.write("ws/big", format!("{}\n", "a".repeat(999)).repeat(11_000));
    for number in 0..1100 {
        world.write(&format!("ws/many/{0}/{0}/{0}/{number}{0}", "n".repeat(240)), "");
    }
    world
}

#[tokio::test(flavor = "multi_thread")]
async fn large_answers_come_whole() {
    let cases = [
        ("rg -N -v x big > t && wc -c < t", "11000000"),
        ("(cat big) | wc -c", "11000000"),
        ("bash -c 'cat big' | wc -c", "11000000"),
        ("text=$(cat big); echo ${#text}", "10999999"),
        ("head -c 5000000 /dev/zero | wc -c", "5000000"),
        ("head -c 2M /dev/zero | wc -c", "2097152"),
        ("tr '\\0' x < /dev/zero | head -c 5", "xxxxx"),
        ("find many -type f | wc -l", "1100"),
        ("find many -name x -o -type f -print0 | tr -cd '\\0' | wc -c", "1100"),
        ("seq 200000 | tail -1", "200000"),
        ("seq -w 1000000 | head -1", "0000001"),
        ("yes | head -n 20000 | wc -l", "20000"),
        ("set -- $(seq 100001); echo $#", "100001"),
        ("mapfile -t lines < <(seq 100001); echo ${#lines[@]}", "100001"),
        ("echo '{1..20000}' {1..10000} | wc -w", "10001"),
    ];
    let results = run_all(&with_large_files(), cases.map(|(script, _)| script.into())).await;
    let results: Vec<_> = results.iter().map(|(text, _)| text.trim()).collect();
    assert_eq!(results, cases.map(|(_, answer)| answer));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_stops_the_script_before_anything_acts_on_a_part() {
    let cases = [
        ("awk 1 big", "max 10MB"),
        ("find many -printf '%p\\n'", "1 MiB"),
        ("seq -w 200000", "limit (100000)"),
        ("seq 100000 190000 > list; grep -vxFf list long", "too big"),
        ("expand big", "byte limit"),
        ("dd if=/dev/zero bs=1M seek=70 count=1 of=sparse", "limit of the built-in dd"),
        ("head -c 900000 /dev/zero | gzip | gunzip", "ratio exceeds"),
        ("head -1 big | sed ':a;s/a/b/;ta'", "loop limit"),
        ("sed -i ':a;s/a/b/;ta' long", "loop limit"),
        ("rg '(a)' -r '$1$1' long", "--replace"),
        ("jq -n 'def f: if . < 50 then (. + 1 | f) + 1 else . end; 0 | f'", "limit of the built-in jq"),
        ("cat /dev/zero", "/dev/zero reached its limit"),
        ("cat /dev/zero | head -c 5000000", "/dev/zero reached its limit"),
        ("yes", "yes reached its limit"),
        ("printf '%20000s' x", "limit of 10000"),
        ("printf '%*s' 20000 x", "limit of 10000"),
        ("echo {1..20000}", "brace expansion"),
        ("echo {1..400}{1..400}", "brace expansion"),
        ("bash -c 'echo {1..20000}'", "brace expansion"),
        ("bash braces.sh", "brace expansion"),
        ("timeout 400 true", "limit is 300 s"),
    ];
    let world = with_large_files();
    let long = "a".repeat(2000);
    [("kept", "kept"), ("long", &long), ("braces.sh", "echo {1..20000}")]
        .into_iter()
        .for_each(|(name, text)| world.write(&format!("ws/{name}"), text));
    let scripts = cases.map(|(script, _)| format!("{script} 2>/dev/null | cat > t; mv t kept; true"));
    let mut wrong = Vec::new();
    for ((script, limit), (text, failed)) in cases.iter().zip(run_all(&world, scripts).await) {
        if !failed || !text.contains(limit) {
            wrong.push(format!("{script}: {text:.300}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(world.read("ws/kept").unwrap() == "kept" && world.read("ws/long").unwrap() == long);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stopped_script_keeps_finished_redirects_and_names_the_others() {
    let world = World::new();
    for name in ["a", "b", "cut"] {
        world.write(&format!("ws/{name}"), "old");
    }
    let scripts = ["seq 3 > a; printf '%20000s' x", "seq 3 > b; wc -c < /dev/zero", "yes > cut; true"];
    let results = run_all(&world, scripts.map(String::from)).await;
    let told: Vec<_> = results.iter().map(|(text, failed)| (*failed, text.contains("not saved"))).collect();
    assert_eq!(told, [(true, false), (true, false), (true, true)], "{results:?}");
    holds(&results[2].0, &["yes reached its limit", "not saved: /workspace/cut"]);
    let contents = ["ws/a", "ws/b", "ws/cut"].map(|path| world.read(path).unwrap());
    assert_eq!(contents, ["1\n2\n3\n", "1\n2\n3\n", "old"]);
}
