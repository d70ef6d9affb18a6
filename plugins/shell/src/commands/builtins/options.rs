//! `set`, `shopt` and `getopts`.

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::interpreter::assign::{self, OPTION_LETTERS};
use crate::interpreter::shell::Shell;
use crate::system::error::{Bytes, Result};
use crate::text::escapes::single_quoted;
use crate::text::units::number;

pub const COMMANDS: &[Command] = &[
    command!("set", set, "!a e f u x C E o=", 2),
    command!("shopt", shopt, "+s u q"),
    command!("getopts", getopts, "!", 2),
];

/// Patterns such as `@(a|b)` work even without `extglob`.
const SHOPT_NAMES: [&str; 8] =
    ["dotglob", "extglob", "failglob", "globstar", "inherit_errexit", "nocaseglob", "nocasematch", "nullglob"];

fn switch(shell: &mut Shell, option: &'static str, is_on: bool) {
    shell.options.remove(option);
    shell.options.extend(is_on.then_some(option));
}

/// Takes the options of `set` from the start of `words`. Returns the letters among `extra` that it met, and `-` for `--`.
pub fn apply_options(shell: &mut Shell, words: &mut &[Bytes], extra: &[u8]) -> Result<Bytes> {
    let mut met = Vec::new();
    while let Some([sign @ (b'-' | b'+'), letters @ ..]) = words.first().map(Vec::as_slice) {
        *words = &words[1..];
        if matches!(letters, b"" | b"-") {
            met.push(b'-');
            break;
        }
        for letter in letters {
            if extra.contains(letter) {
                met.push(*letter);
                continue;
            }
            let name =
                if *letter == b'o' { words.split_off_first().ok_or("-o needs a name")? } else { &vec![b'-', *letter] };
            let mut known = OPTION_LETTERS.into_iter().chain([(b'o', "pipefail")]);
            let found =
                known.find(|(own, option)| if *letter == b'o' { option.as_bytes() == name } else { own == letter });
            switch(shell, found.ok_or(format!("unknown flag {}", name.as_bstr()))?.1, *sign == b'-');
        }
    }
    Ok(met)
}

async fn set(call: &mut Call<'_>) -> Result {
    if call.operands.is_empty() {
        for name in call.shell.variables.visible().into_keys() {
            if let Some(text) = call.shell.variables.text(name) {
                call.out.put(&[name.as_bytes(), b"=", &single_quoted(text), b"\n"].concat());
            }
        }
    }
    let mut words = &call.operands[..];
    if !apply_options(call.shell, &mut words, b"")?.is_empty() || !words.is_empty() {
        call.shell.arguments = words.into();
    }
    Ok(())
}

async fn shopt(call: &mut Call<'_>) -> Result {
    for name in call.some_names()? {
        let option = SHOPT_NAMES.into_iter().find(|own| *own == name);
        let option = option.ok_or(format!("{name}: the built-in shell has only {}", SHOPT_NAMES.join(", ")))?;
        if let Some(flag) = call.last_of(&["s", "u"]) {
            switch(call.shell, option, flag == "s");
            continue;
        }
        let is_on = call.shell.is_on(option);
        call.status.update(|status| status.max((!is_on).into()));
        if !call.has("q") {
            call.out.line(format_args!("{option:<15}\t{}", if is_on { "on" } else { "off" }));
        }
    }
    Ok(())
}

async fn getopts(call: &mut Call<'_>) -> Result {
    let [letters, name, given @ ..] = &call.operands[..] else { return Err("give the letters, and a variable".into()) };
    let shell = &mut *call.shell;
    let words = if given.is_empty() { shell.arguments.clone() } else { given.to_vec() };
    let mut index = number::<usize>(shell.variables.text("OPTIND").unwrap_or(b"1"))?.max(1);
    let mut place = if shell.at.option.0 == index { shell.at.option.1.max(1) } else { 1 };
    let word = words.get(index - 1).map_or(&[][..], Vec::as_slice);
    let (mut found, mut value) = (b'?', None);
    if word == b"--" || !word.starts_with(b"-") || word.len() <= place {
        index += usize::from(word == b"--");
        call.status.set(1);
    } else {
        let (letter, rest) = (word[place], &word[place + 1..]);
        let known = letters.find_byte(letter).filter(|_| letter != b':');
        let takes_value = known.is_some_and(|at| letters.get(at + 1) == Some(&b':'));
        (index, place) = if takes_value || rest.is_empty() { (index + 1, 1) } else { (index, place + 1) };
        if takes_value {
            value =
                if rest.is_empty() { words.get(index - 1).cloned().inspect(|_| index += 1) } else { Some(rest.into()) };
        }
        if known.is_some() && takes_value == value.is_some() {
            found = letter;
        } else if letters.starts_with(b":") {
            (found, value) = (if takes_value { b':' } else { b'?' }, Some(vec![letter]));
        } else {
            let fault = if takes_value { "option requires an argument" } else { "illegal option" };
            shell.warn(format_args!("bash: {fault} -- {}", char::from(letter)));
        }
    }
    shell.at.option = (index, place);
    shell.variables.set("OPTIND", index.to_string())?;
    match value {
        Some(value) => shell.variables.set("OPTARG", value)?,
        None => shell.variables.unset("OPTARG")?,
    }
    assign::set(shell, name, vec![found])
}
