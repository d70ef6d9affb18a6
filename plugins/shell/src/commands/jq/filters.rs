//! Compiles a jq program, with the filters that jaq lacks or defines otherwise than jq.

use std::cell::RefCell;

use bstr::ByteSlice;
use jaq_core::data::HasLut;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::native::{self, bome, unary, v};
use jaq_core::{Compiler, DataT, Error, Lut, RunPtr, ValR};
use jaq_std::input::{self, HasInputs, Inputs};

use super::json::Json;
use super::notation::{self, Layout};
use crate::system::error::{Bytes, Result};
use crate::text::units::characters;

pub type Filter = jaq_core::Filter<Kind>;

/// These come after jaq's own definitions, so a program gets them in their place.
const DEFINITIONS: &str = include_str!("definitions.jq");

pub struct Kind;

impl DataT for Kind {
    type V<'a> = Json;
    type Data<'a> = &'a Data<'a>;
}

pub struct Data<'a> {
    pub lut: &'a Lut<Kind>,
    pub inputs: Inputs<'a, Json>,
    pub name: &'a Json,
    pub environment: Json,
    pub stderr: RefCell<Bytes>,
}

impl<'a> HasLut<'a, Kind> for &'a Data<'a> {
    fn lut(&self) -> &'a Lut<Kind> {
        self.lut
    }
}

impl<'a> HasInputs<'a, Json> for &'a Data<'a> {
    fn inputs(&self) -> Inputs<'a, Json> {
        self.inputs
    }
}

pub fn compile(code: &str, variables: &[String]) -> Result<Filter> {
    let own = load::parse(DEFINITIONS, |parser| parser.defs()).ok_or("the built-in definitions are invalid")?;
    let natives = natives();
    let names = natives.each_ref().map(|(name, ..)| *name);
    let definitions = jaq_core::defs().chain(jaq_std::defs()).filter(|definition| !names.contains(&definition.name));
    let arena = Arena::default();
    let modules = Loader::new(definitions.chain(own)).load(&arena, File { code, path: () }).map_err(|errors| {
        let (wanted, found) = match errors.first().map(|(_, error)| error) {
            Some(load::Error::Lex(errors)) => errors.first().map(|(wanted, found)| (wanted.as_str(), *found)),
            Some(load::Error::Parse(errors)) => errors.first().map(|(wanted, found)| (wanted.as_str(), *found)),
            _ => None,
        }
        .unwrap_or(("no module", ""));
        format!("syntax error: expected {wanted} at '{found:.30}'")
    })?;
    let theirs = jaq_core::funs().chain(jaq_std::funs()).filter(|(name, ..)| !names.contains(name));
    let all = theirs.chain(natives.into_iter().chain(input::funs::<Kind>()).map(native::run::<Kind>));
    let compiler = Compiler::default().with_funs(all).with_global_vars(variables.iter().map(String::as_str));
    compiler.compile(modules).map_err(|errors| {
        let names: Vec<_> = errors.iter().flat_map(|(_, errors)| errors).map(|(name, _)| *name).collect();
        format!("{} is not defined", names.join(", ")).into()
    })
}

fn natives() -> [native::Filter<RunPtr<Kind>>; 15] {
    [
        ("length", v(0), |(_, value)| bome(length(value))),
        ("floor", v(0), |(_, value)| bome(rounded(value, f64::floor))),
        ("round", v(0), |(_, value)| bome(rounded(value, f64::round))),
        ("ceil", v(0), |(_, value)| bome(rounded(value, f64::ceil))),
        ("nan", v(0), |_| bome(Ok(f64::NAN.into()))),
        ("infinite", v(0), |_| bome(Ok(f64::INFINITY.into()))),
        ("isnan", v(0), |(_, value)| bome(Ok(value.number().is_some_and(f64::is_nan).into()))),
        ("tojson", v(0), |(_, value)| bome(Ok(Json::text(&Layout::default().write(&value))))),
        ("fromjson", v(0), |(_, value)| bome(notation::read_one(&value.to_text()).map_err(Error::str))),
        ("has", v(1), |pair| unary(pair, has)),
        ("contains", v(1), |pair| {
            unary(pair, |whole, part| match whole.has_type_of(&part) {
                true => Ok(contains(&whole, &part).into()),
                false => Err(Error::str(format_args!("{whole} and {part} cannot have their containment checked"))),
            })
        }),
        ("join_texts", v(1), |pair| {
            unary(pair, |texts, glue| match texts {
                Json::Array(texts) => Ok(Json::text(&bstr::join(glue.to_text(), texts.iter().map(Json::to_text)))),
                other => Err(Error::typ(other, "array")),
            })
        }),
        ("env", v(0), |(context, _)| bome(Ok(context.data().environment.clone()))),
        ("input_filename", v(0), |(context, _)| bome(Ok(context.data().name.clone()))),
        ("stderr", v(0), |(context, value)| {
            context.data().stderr.borrow_mut().extend(value.to_text());
            bome(Ok(value))
        }),
    ]
}

fn length(value: Json) -> ValR<Json> {
    Ok(match &value {
        Json::Null => 0usize.into(),
        Json::Number(number, _) => number.abs().into(),
        Json::Text(text) => characters(text).count().into(),
        Json::Array(items) => items.len().into(),
        Json::Object(object) => object.len().into(),
        Json::Bool(_) => return Err(Error::str(format_args!("{value} has no length"))),
    })
}

/// jaq's own would leave a whole number with its spelling, such as `1.0` or `1e3`.
fn rounded(value: Json, round: fn(f64) -> f64) -> ValR<Json> {
    value.number().map(|number| round(number).into()).ok_or_else(|| Error::typ(value, "number"))
}

fn has(value: Json, key: Json) -> ValR<Json> {
    match (&value, &key) {
        (Json::Null, _) => Ok(false.into()),
        (Json::Object(object), Json::Text(key)) => Ok(object.contains_key(key).into()),
        (Json::Array(items), Json::Number(at, _)) => Ok((0.0..items.len() as f64).contains(at).into()),
        _ => Err(Error::index(value, key)),
    }
}

fn contains(whole: &Json, part: &Json) -> bool {
    match (whole, part) {
        (Json::Text(whole), Json::Text(part)) => whole.contains_str(part),
        (Json::Array(whole), Json::Array(parts)) => {
            parts.iter().all(|part| whole.iter().any(|item| contains(item, part)))
        }
        (Json::Object(whole), Json::Object(parts)) => {
            parts.iter().all(|(key, part)| whole.get(key).is_some_and(|item| contains(item, part)))
        }
        _ => whole == part,
    }
}
