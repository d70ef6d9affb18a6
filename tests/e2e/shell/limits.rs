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
        ("echo '{1..20000}' {1..20000} | wc -w", "20001"),
        ("awk 1 big | expand | sed s/a/b/ | wc -c", "11000000"),
        ("find many -type f -printf '%p\\n' | wc -l", "1100"),
        ("seq 100000 120000 > list; seq 99999 100001 | grep -vxFf list", "99999"),
        ("head -c 9000000 /dev/zero | gzip | gunzip | wc -c", "9000000"),
        ("head -1 big | sed ':a;s/a/b/;ta' | tr -s b", "b"),
        ("cat /dev/zero | head -c 5000000 | wc -c", "5000000"),
        ("printf '%20000s' x | wc -c", "20000"),
        ("jq -n 'def f: if . < 200 then (. + 1 | f) + 1 else . end; 0 | f'", "400"),
        ("f() { if (($1)); then f $(($1 - 1)); else echo deep; fi; }; f 100", "deep"),
    ];
    let results = run_all(&with_large_files(), cases.map(|(script, _)| script.into())).await;
    let results: Vec<_> = results.iter().map(|(text, _)| text.trim()).collect();
    assert_eq!(results, cases.map(|(_, answer)| answer));
}

/// The file is four times the memory, as one of 1 GB is at the default limit.
#[tokio::test(flavor = "multi_thread")]
async fn commands_stream_a_file_that_is_larger_than_their_memory() {
    let world = World::new().defaults(json!({ "grants": { "limits": { "memoryMb": 16, "timeoutSeconds": 600 } } }));
    world.write("ws/logs/big", format!("{}\n", "a".repeat(999)).repeat(64_000) + "the end\n");
    let cases = [
        ("head -c 10 logs/big", "aaaaaaaaaa"),
        ("tail -1 logs/big; cat logs/big | tail -c 4", "the end\nend"),
        ("wc < logs/big", "64001    64002 64000008"),
        ("cp logs/big copy && cmp logs/big copy && echo same", "same"),
        ("cat logs/big | tr a b | cut -c1-3 | uniq -c", "64000 bbb\n      1 the"),
        ("grep -r end logs; rg end logs", "logs/big:the end\nlogs/big:the end"),
        ("sed -i s/end/last/ copy; awk 'END { print $2 }' copy", "last"),
        ("tar c logs | tar xO | wc -c", "64000008"),
    ];
    let results = run_all(&world, cases.map(|(script, _)| script.into())).await;
    let results: Vec<_> = results.iter().map(|(text, _)| text.trim()).collect();
    assert_eq!(results, cases.map(|(_, answer)| answer));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_stops_the_script_before_anything_acts_on_a_part() {
    let cases = [
        ("echo {1..2000000}", "brace expansion"),
        ("yes; true", "its output passed the limit"),
        ("sed p /dev/zero", "a line passes the limit"),
        ("f() { f; }; f", "nest deeper"),
        ("f() { echo $(f | cat); }; f", "nest deeper"),
        ("f() { if [[ ${unset:-$(f)} ]]; then :; fi; }; f", "nest deeper"),
        ("echo 'bash again' > again; bash again", "nest deeper"),
        ("awk 'function f() { f() } BEGIN { f() }'", "nest deeper"),
        ("sed -E 's/(a*)*\\1b//' long", "regular expression met its limit"),
    ];
    let world = World::new().defaults(json!({ "grants": { "limits": { "timeoutSeconds": 600 } } }));
    world.write("ws/kept", "kept");
    world.write("ws/long", "a".repeat(2000));
    let scripts = cases.map(|(script, _)| format!("{script} 2>/dev/null | cat > t; mv t kept; true"));
    for ((script, limit), (text, failed)) in cases.iter().zip(run_all(&world, scripts).await) {
        assert!(failed && text.contains(limit), "{script}: {text:.300}");
    }
    assert_eq!(world.read("ws/kept").unwrap(), "kept");
}

#[tokio::test(flavor = "multi_thread")]
async fn deep_nesting_is_an_error_in_every_language() {
    let (open, close) = ("( ".repeat(5000), " )".repeat(5000));
    let scripts = [
        format!("{open}true{close}"),
        format!("echo {}x{}", "${a:-".repeat(5000), "}".repeat(5000)),
        format!("echo $(( {open}1{close} ))"),
        format!("[[ {open}1{close} ]]"),
        format!("awk 'BEGIN {{ print {open}1{close} }}'"),
        format!("echo '{open}1{close}' | bc"),
        format!("set -f; words='{open}-true{close}'; find . $words"),
        format!("set -f; words='{open}1{close}'; test $words"),
        format!("echo '{}' | jq .", "[".repeat(5000)),
    ];
    for (text, failed) in run_all(&World::new(), scripts).await {
        assert!(failed && text.contains("nest"), "{text:.300}");
    }
}

#[test]
fn a_stopped_script_keeps_finished_redirects_and_names_the_others() {
    let world = World::new();
    ["ws/done", "ws/cut"].into_iter().for_each(|path| world.write(path, "old"));
    let script = "seq 3 > done; { echo part; sleep 1000; } > cut";
    let text =
        world.exec_as(&[], json!({ "command": script, "timeout": 1 })).fails(&["not saved: /workspace/cut"]).text;
    assert!(!text.contains("writeMb"), "{text}");
    assert_eq!(["ws/done", "ws/cut"].map(|path| world.read(path).unwrap()), ["1\n2\n3\n", "old"]);
}
