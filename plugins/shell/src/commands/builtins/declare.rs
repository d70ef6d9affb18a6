//! `declare` and its kin, `unset` and `let`.

use std::rc::Rc;

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::interpreter::variables::{Value, Variable};
use crate::interpreter::{arithmetic, assign};
use crate::system::error::{Bytes, Result, utf8};
use crate::text::escapes::double_quoted;

pub const COMMANDS: &[Command] = &[
    command!("declare", declare, "+a A F g i l n p r u x"),
    command!("typeset", declare, "+a A F g i l n p r u x"),
    command!("local", declare, "+a A i l n r u x"),
    command!("export", declare, "+f n p"),
    command!("readonly", declare, "+a A"),
    command!("unset", unset, "+f v"),
    command!("let", let_, "!"),
];

async fn declare(call: &mut Call<'_>) -> Result {
    if call.has("F") || call.has("f") {
        return functions(call);
    }
    if call.has("p") || call.operands.is_empty() {
        return print(call);
    }
    for operand in std::mem::take(&mut call.operands) {
        let declared = declare_one(call, &operand);
        call.attempt(declared);
    }
    Ok(())
}

fn declare_one(call: &mut Call<'_>, operand: &[u8]) -> Result {
    let (target, text) = operand.split_once_str("=").map_or((operand, None), |(target, text)| (target, Some(text)));
    let (name, index) = assign::split_subscript(target.strip_suffix(b"+").unwrap_or(target));
    assign::check_name(&name)?;
    let mut letters: Bytes = call.flags.iter().flat_map(|(flag, _)| flag.bytes()).collect();
    let variables = &mut call.shell.variables;
    match call.name {
        "export" if letters.contains(&b'n') => {
            variables.entry(&name).attributes.remove(&b'x');
            letters.clear();
        }
        "export" => letters.push(b'x'),
        "readonly" => letters.push(b'r'),
        _ if letters.contains(&b'g') => {}
        _ => {
            let is_exported = variables.own(&name).is_some_and(|outer| outer.has(b'x'));
            if variables.own(&name).is_some_and(|outer| outer.has(b'r')) {
                return Err(format!("{name}: readonly variable").into());
            }
            match variables.scopes.iter_mut().rfind(|scope| scope.is_function) {
                Some(scope) => {
                    scope.variables.entry(name.clone()).or_default().attributes.extend(is_exported.then_some(b'x'))
                }
                None if call.name == "local" => return Err("can only be used in a function".into()),
                None => {}
            }
        }
    }
    if letters.contains(&b'n') {
        assign::check_name(utf8(text.ok_or("-n needs the name of another variable")?)?)?;
        let scope = variables.scopes.iter().rposition(|scope| scope.variables.contains_key(&name)).unwrap_or(0);
        let value = Rc::new(Value::Scalar(text.unwrap_or_default().into()));
        variables.scopes[scope]
            .variables
            .insert(name, Variable { value, attributes: [b'n'].into(), is_made_up: false });
        return Ok(());
    }
    let variable = variables.entry(&name);
    variable.attributes.extend(letters.iter().filter(|letter| b"ilux".contains(letter)));
    match &*variable.value {
        Value::None if letters.contains(&b'A') => variable.value = Rc::new(Value::Keyed(Default::default())),
        Value::Scalar(_) | Value::Indexed(_) if letters.contains(&b'A') => {
            return Err(format!("{name}: cannot convert it to an associative array").into());
        }
        plain @ (Value::None | Value::Scalar(_)) if letters.contains(&b'a') => {
            variable.value = Rc::new(Value::list(plain.items()));
        }
        _ => {}
    }
    match (call.shell.current.arrays.remove(&name), text) {
        (Some(elements), _) => assign::array(call.shell, &name, target.ends_with(b"+"), elements)?,
        (None, Some([b'(', .., b')'])) if letters.find_byteset(b"aA").is_some() => {
            return Err(format!("{name}: write an array's parentheses without quotes").into());
        }
        (None, Some(text)) => assign::scalar(call.shell, &name, index, target.ends_with(b"+"), text.into())?,
        (None, None) => {}
    }
    call.shell.variables.entry(&name).attributes.extend(letters.contains(&b'r').then_some(b'r'));
    Ok(())
}

fn functions(call: &mut Call<'_>) -> Result {
    if call.operands.is_empty() {
        call.shell.functions.keys().for_each(|name| call.out.line(format_args!("declare -f {name}")));
    }
    for name in call.names()? {
        match (call.shell.functions.contains_key(&name), call.name) {
            (false, _) => call.status.set(1),
            (true, "export") => drop(call.shell.exported_functions.insert(name)),
            (true, _) => call.out.line(name),
        }
    }
    Ok(())
}

fn print(call: &Call<'_>) -> Result {
    let mut wanted: Bytes =
        call.flags.iter().flat_map(|(flag, _)| flag.bytes()).filter(|letter| *letter != b'p').collect();
    wanted
        .extend([("export", b'x'), ("readonly", b'r')].iter().filter(|(name, _)| *name == call.name).map(|own| own.1));
    let mut names = call.names()?;
    if names.is_empty() {
        names = call.shell.variables.visible().into_keys().map(String::from).collect();
    }
    for name in names {
        let Some(variable) = call.attempt(call.shell.variables.own(&name).ok_or(format!("{name}: not found").into()))
        else {
            continue;
        };
        let element = |(key, item): (Bytes, Bytes)| [b"[", &key[..], b"]=", &double_quoted(&item)].concat();
        let elements = bstr::join(" ", variable.value.keys().into_iter().zip(variable.value.items()).map(element));
        let (mut letters, value) = match &*variable.value {
            Value::None => (vec![], Vec::new()),
            Value::Scalar(text) => (vec![], [b"=", &double_quoted(text)[..]].concat()),
            Value::Indexed(_) => (vec![b'a'], [b"=(", &elements[..], b")"].concat()),
            Value::Keyed(items) => {
                (vec![b'A'], [b"=(", &elements[..], if items.is_empty() { ")" } else { " )" }.as_bytes()].concat())
            }
        };
        letters.extend(b"inrxlu".iter().filter(|letter| variable.has(**letter)));
        if wanted.iter().all(|letter| letters.contains(letter)) {
            call.out.print(format_args!(
                "declare -{} {name}",
                if letters.is_empty() { b"-" } else { &letters[..] }.as_bstr()
            ));
            call.out.put_ended(&value, b'\n');
        }
    }
    Ok(())
}

async fn unset(call: &mut Call<'_>) -> Result {
    for operand in std::mem::take(&mut call.operands) {
        match assign::split_subscript(&operand) {
            (name, None) if call.has("f") || (!call.has("v") && call.shell.variables.get(&name).is_none()) => {
                call.shell.functions.remove(&name);
            }
            (name, None | Some(b"@" | b"*")) => call.shell.variables.unset(&name)?,
            (name, Some(index)) => {
                let key = arithmetic::key(call.shell, &name, index)?;
                call.shell.variables.change(&name)?.remove(&key);
            }
        }
    }
    Ok(())
}

async fn let_(call: &mut Call<'_>) -> Result {
    let mut value = 0;
    for expression in &call.operands {
        value = arithmetic::evaluate(call.shell, expression)?;
    }
    call.exit(value == 0)
}
