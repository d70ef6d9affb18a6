//! `jq`: the language is jaq's, over values that behave as jq's do.

mod filters;
mod json;
mod notation;
mod operations;

use std::rc::Rc;

use jaq_core::{Ctx, Vars};
use jaq_std::input::RcIter;

use self::filters::{Data, Filter, compile};
use self::json::Json;
use self::notation::{Layout, Unreadable};
use super::call::{Call, Command, command};
use crate::system::error::{Bytes, Result, utf8};
use crate::system::reader::Reader;

pub const COMMANDS: &[Command] = &[command!(
    "jq",
    jq,
    "a|ascii-output c|compact-output e|exit-status f|from-file j|join-output M|monochrome-output n|null-input \
     r|raw-output R|raw-input s|slurp S|sort-keys arg== argjson== indent= rawfile== slurpfile== tab",
    2
)];

const INVALID_PROGRAM: i32 = 3;
const FAILED_RUN: i32 = 5;

async fn jq(call: &mut Call<'_>) -> Result {
    let given = call.operands.drain(..call.operands.len().min(1)).next().unwrap_or(b".".into());
    let program = if call.has("f") { call.open(utf8(&given)?)?.all().await? } else { given };
    let (names, values): (Vec<_>, Vec<_>) = variables(call).await?.into_iter().unzip();
    let Some(filter) = call.attempt(compile(utf8(&program)?, &names)) else { return call.exit(INVALID_PROGRAM) };
    let mut run = Run { call, filter, values, layout: layout(call)?, last: None, has_halted: false };
    // A filter cannot wait, so one that asks for more inputs needs them all at hand.
    let needs_all = utf8(&program)?
        .split(|c: char| !c.is_alphanumeric() && !"._$".contains(c))
        .any(|word| matches!(word, "input" | "inputs"));
    let (mut all, mut name) = (Vec::new(), Json::Null);
    for (file, reader) in call.inputs()?.take(if call.has("n") && !needs_all { 0 } else { usize::MAX }) {
        name = if call.operands.is_empty() { Json::Null } else { file.into() };
        let mut input = Input { reader, pending: Vec::new(), used: 0 };
        while let Some(value) = input.next(call).await?.filter(|_| !run.has_halted) {
            if needs_all || call.has("s") { all.push(value) } else { run.filter(vec![value], false, &name).await? }
        }
    }
    if call.has("s") {
        let whole = if call.has("R") {
            Json::text(&all.iter().flat_map(Json::to_text).collect::<Bytes>())
        } else {
            Json::Array(Rc::new(all))
        };
        all = vec![whole];
    }
    run.filter(all, call.has("n"), &name).await?;
    match run.last {
        _ if !call.has("e") || call.status.get() != 0 || run.has_halted => Ok(()),
        last => call.exit(last.map_or(4, |is_true| (!is_true).into())),
    }
}

async fn variables(call: &Call<'_>) -> Result<Vec<(String, Json)>> {
    let given: Vec<_> =
        call.flags.iter().filter(|(flag, _)| matches!(*flag, "arg" | "argjson" | "rawfile" | "slurpfile")).collect();
    let mut variables = Vec::new();
    for [(flag, name), (_, value)] in given.as_chunks().0 {
        let text = if flag.ends_with("file") { call.open(utf8(value)?)?.all().await? } else { value.clone() };
        let value = match *flag {
            "argjson" => notation::read_one(&text)?,
            "slurpfile" => notation::read_all(&text)?.into_iter().collect(),
            _ => Json::text(&text),
        };
        variables.push((format!("${}", utf8(name)?), value));
    }
    let named = Json::object(variables.iter().map(|(name, value)| (&name.as_bytes()[1..], value.clone())));
    variables.push(("$ARGS".into(), Json::object([(&b"positional"[..], Json::from_iter([])), (b"named", named)])));
    let exported = call.shell.variables.exported().map(|(name, text, _)| (name.as_bytes(), Json::text(text)));
    variables.push(("$ENV".into(), Json::object(exported)));
    Ok(variables)
}

fn layout(call: &Call<'_>) -> Result<Layout> {
    let indent = match call.last_of(&["c", "tab", "indent"]) {
        Some("c") => String::new(),
        Some("tab") => "\t".into(),
        _ => " ".repeat(call.number::<u8>("indent")?.unwrap_or(2).into()),
    };
    Ok(Layout { indent, sorts_keys: call.has("S"), is_ascii: call.has("a") })
}

struct Input {
    reader: Reader,
    pending: Bytes,
    used: usize,
}

impl Input {
    async fn next(&mut self, call: &Call<'_>) -> Result<Option<Json>> {
        if call.has("R") {
            let has_line = self.reader.line_with_end(b'\n', &mut self.pending).await?;
            self.pending.pop_if(|last| *last == b'\n' && !call.has("s"));
            return Ok(has_line.then(|| Json::text(&self.pending)));
        }
        loop {
            let mut rest = &self.pending[self.used..];
            match notation::read(&mut rest) {
                // A number or a word may go on in the next chunk.
                Ok(value) if !rest.is_empty() => {
                    self.used = self.pending.len() - rest.len();
                    return Ok(Some(value));
                }
                Err(Unreadable::Invalid(message)) if !rest.is_empty() => return Err(message.into()),
                _ => self.pending.drain(..std::mem::take(&mut self.used)),
            };
            if !self.reader.fill().await? {
                return Ok(notation::read_all(&std::mem::take(&mut self.pending))?.pop());
            }
            // Doubling keeps the repeated attempts at a large value from taking quadratic time.
            let more = self.reader.exactly(self.pending.len().max(self.reader.available().len()));
            self.pending.extend(more.await?);
        }
    }
}

struct Run<'a> {
    call: &'a Call<'a>,
    filter: Filter,
    values: Vec<Json>,
    layout: Layout,
    /// Whether the last output was true.
    last: Option<bool>,
    has_halted: bool,
}

impl Run<'_> {
    async fn filter(&mut self, inputs: Vec<Json>, starts_with_null: bool, name: &Json) -> Result {
        let (call, inputs) = (self.call, RcIter::new(inputs.into_iter().map(Ok)));
        let environment = self.values.last().cloned().unwrap_or(Json::Null);
        let data = Data { lut: &self.filter.lut, inputs: &inputs, name, environment, stderr: Default::default() };
        let mut null = starts_with_null.then_some(Json::Null);
        while let Some(input) = if starts_with_null { null.take() } else { (&inputs).flatten().next() } {
            for output in self.filter.id.run((Ctx::<filters::Kind>::new(&data, Vars::new(self.values.clone())), input))
            {
                if !data.stderr.borrow().is_empty() {
                    call.shell.sink(2)?.write(&data.stderr.take())?;
                }
                let value = match output.map_err(|exception| exception.get_err()) {
                    Ok(value) => value,
                    Err(Ok(error)) => {
                        call.warn(format_args!("error: {}", String::from_utf8_lossy(&error.into_val().to_text())));
                        call.status.set(FAILED_RUN);
                        break;
                    }
                    Err(Err(halt)) => {
                        self.has_halted = true;
                        return call.exit(halt.get_halt().unwrap_or(FAILED_RUN));
                    }
                };
                self.last = Some(!matches!(value, Json::Null | Json::Bool(false)));
                match &value {
                    Json::Text(text) if call.has("r") || call.has("j") => call.out.put(text),
                    _ => call.out.put(&self.layout.write(&value)),
                }
                call.out.put(if call.has("j") { b"" } else { b"\n" });
                call.out.pace().await?;
            }
        }
        Ok(())
    }
}
