//! Stands in for CPython, which is slow to build. Its first argument says what it does.

use std::collections::BTreeMap;
use std::io::{Write, stdin, stdout};

use creel_sdk::{Result, http};

/// Run as a command.
#[creel_sdk::tool]
fn python3(args: Vec<String>, cwd: String, env: BTreeMap<String, String>) -> Result<u8> {
    std::env::set_current_dir(&cwd)?;
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let code = run(&args, &cwd, &env).unwrap_or_else(|error| {
        eprintln!("{error}");
        1
    });
    stdout().flush()?;
    Ok(code)
}

fn run(args: &[&str], cwd: &str, env: &BTreeMap<String, String>) -> Result<u8> {
    match *args {
        ["copy"] => drop(std::io::copy(&mut stdin(), &mut stdout())?),
        ["exit", code] => return Ok(code.parse()?),
        ["read", path] => stdout().write_all(&std::fs::read(path)?)?,
        ["write", path, text] => std::fs::write(path, text)?,
        ["get", url] => println!("{}", http::get(url).send()?.text()),
        ["hold", megabytes] => drop(std::hint::black_box(vec![1u8; megabytes.parse::<usize>()? << 20])),
        ["print", megabytes] => {
            (0..megabytes.parse()?).try_for_each(|_: u32| stdout().write_all(&vec![b'x'; 1 << 20]))?
        }
        // As a test runner looks for its settings, and then finds a test that fails.
        ["probe"] => {
            let found = ["/pytest.ini", "/conftest.py"].iter().any(|path| std::path::Path::new(path).exists());
            println!("conftest.py:3: 1 failed");
            return Ok(u8::from(!found));
        }
        ["spin"] => {
            println!("spinning");
            loop {
                std::hint::black_box(());
            }
        }
        _ => println!("{args:?} in {cwd} with {:?}", env.get("GREETING")),
    }
    Ok(0)
}

creel_sdk::plugin! { tools: [python3] }
