//! What jaq needs of a value: arithmetic, indexing and updates, each as jq does it.

use std::ops::{Add, Div, Mul, Neg, Range, Rem, Sub};
use std::rc::Rc;

use bstr::ByteSlice;
use jaq_core::ops::Math;
use jaq_core::path::Opt;
use jaq_core::{Error, Exn, ValR, ValT, ValX};

use super::json::{Json, Object};
use super::notation;
use crate::text::units::characters;

/// jq's own limit, for an index that makes an array grow.
const MAX_INDEX: f64 = 536_870_911.0;

impl Add for Json {
    type Output = ValR<Self>;

    fn add(self, other: Self) -> ValR<Self> {
        Ok(match (self, other) {
            (Self::Null, only) | (only, Self::Null) => only,
            (Self::Number(one, _), Self::Number(other, _)) => (one + other).into(),
            (Self::Text(one), Self::Text(other)) => Self::Text([one, other].concat().into()),
            (Self::Array(mut one), Self::Array(other)) => {
                Rc::make_mut(&mut one).extend(other.iter().cloned());
                Self::Array(one)
            }
            (Self::Object(mut one), Self::Object(other)) => {
                Rc::make_mut(&mut one).extend(Rc::unwrap_or_clone(other));
                Self::Object(one)
            }
            (one, other) => return Err(Error::math(one, Math::Add, other)),
        })
    }
}

impl Sub for Json {
    type Output = ValR<Self>;

    fn sub(self, other: Self) -> ValR<Self> {
        match (self, other) {
            (Self::Number(one, _), Self::Number(other, _)) => Ok((one - other).into()),
            (Self::Array(one), Self::Array(other)) => {
                Ok(one.iter().filter(|item| !other.contains(item)).cloned().collect())
            }
            (one, other) => Err(Error::math(one, Math::Sub, other)),
        }
    }
}

impl Mul for Json {
    type Output = ValR<Self>;

    fn mul(self, other: Self) -> ValR<Self> {
        match (self, other) {
            (Self::Number(one, _), Self::Number(other, _)) => Ok((one * other).into()),
            (Self::Text(text), Self::Number(count, _)) | (Self::Number(count, _), Self::Text(text))
                if count * (text.len() as f64) < MAX_INDEX =>
            {
                Ok(if count > 0.0 { Self::text(&text.repeat(count.max(1.0) as usize)) } else { Self::Null })
            }
            (Self::Object(mut one), Self::Object(other)) => {
                for (key, new) in Rc::unwrap_or_clone(other) {
                    let old = Rc::make_mut(&mut one).entry(key).or_default();
                    *old = if matches!((&*old, &new), (Self::Object(_), Self::Object(_))) {
                        (std::mem::take(old) * new)?
                    } else {
                        new
                    };
                }
                Ok(Self::Object(one))
            }
            (one, other) => Err(Error::math(one, Math::Mul, other)),
        }
    }
}

impl Div for Json {
    type Output = ValR<Self>;

    fn div(self, other: Self) -> ValR<Self> {
        match (self, other) {
            (Self::Number(one, _), Self::Number(other, _)) if other != 0.0 => Ok((one / other).into()),
            (Self::Text(text), Self::Text(by)) if text.is_empty() || by.is_empty() => {
                Ok(characters(&text).map(Self::text).collect())
            }
            (Self::Text(text), Self::Text(by)) => Ok(text.split_str(&by).map(Self::text).collect()),
            (one, other) => Err(Error::math(one, Math::Div, other)),
        }
    }
}

impl Rem for Json {
    type Output = ValR<Self>;

    fn rem(self, other: Self) -> ValR<Self> {
        let rest = self.number().zip(other.number()).and_then(|(one, other)| (one as i64).checked_rem(other as i64));
        rest.map(|rest| (rest as f64).into()).ok_or_else(|| Error::math(self, Math::Rem, other))
    }
}

impl Neg for Json {
    type Output = ValR<Self>;

    fn neg(self) -> ValR<Self> {
        self.number().map(|number| (-number).into()).ok_or_else(|| Error::typ(self, "number"))
    }
}

fn bounds(range: Range<Option<&Json>>, length: usize) -> ValR<Range<usize>, Json> {
    let place = |bound: Option<&Json>, open: usize, round: fn(f64) -> f64| match bound {
        None | Some(Json::Null) => Ok(open),
        Some(Json::Number(at, _)) => Ok((round(if *at < 0.0 { at + length as f64 } else { *at }) as usize).min(length)),
        Some(other) => Err(Error::typ(other.clone(), "number")),
    };
    let start = place(range.start, 0, f64::floor)?;
    Ok(start..place(range.end, length, f64::ceil)?.max(start))
}

fn as_slice(path: &Object) -> Range<Option<&Json>> {
    path.get(&b"start"[..])..path.get(&b"end"[..])
}

impl ValT for Json {
    fn from_num(text: &str) -> ValR<Self> {
        notation::number(text.as_bytes()).ok_or_else(|| Error::str(format_args!("invalid number {text}")))
    }

    fn from_map<Entries: IntoIterator<Item = (Self, Self)>>(entries: Entries) -> ValR<Self> {
        let entry = |(key, value)| {
            if let Self::Text(key) = key { Ok((key, value)) } else { Err(Error::typ(key, "an object's key")) }
        };
        Ok(Self::Object(Rc::new(entries.into_iter().map(entry).collect::<Result<_, _>>()?)))
    }

    fn key_values(self) -> Box<dyn Iterator<Item = ValR<(Self, Self), Self>>> {
        match self {
            Self::Array(items) => Box::new((0..items.len()).map(move |at| Ok((at.into(), items[at].clone())))),
            Self::Object(object) => {
                Box::new(Rc::unwrap_or_clone(object).into_iter().map(|(key, item)| Ok((Self::Text(key), item))))
            }
            other => Box::new([Err(Error::typ(other, "array or object"))].into_iter()),
        }
    }

    fn values(self) -> Box<dyn Iterator<Item = ValR<Self>>> {
        Box::new(self.key_values().map(|entry| entry.map(|(_, item)| item)))
    }

    fn index(self, index: &Self) -> ValR<Self> {
        let found = match (&self, index) {
            (Self::Null, Self::Text(_) | Self::Number(..) | Self::Null) => None,
            (Self::Object(object), Self::Text(key)) => object.get(key),
            (Self::Array(items), Self::Number(at, _)) => {
                let at = if *at < 0.0 { at + items.len() as f64 } else { *at };
                items.get(at as usize).filter(|_| at >= 0.0)
            }
            (Self::Null | Self::Array(_) | Self::Text(_), Self::Object(path)) => return self.range(as_slice(path)),
            _ => return Err(Error::index(self, index.clone())),
        };
        Ok(found.cloned().unwrap_or_default())
    }

    fn range(self, range: Range<Option<&Self>>) -> ValR<Self> {
        match self {
            Self::Null => Ok(self),
            Self::Array(items) => Ok(items[bounds(range, items.len())?].iter().cloned().collect()),
            Self::Text(text) => {
                let all: Vec<_> = characters(&text).collect();
                Ok(Self::text(&all[bounds(range, all.len())?].concat()))
            }
            other => Err(Error::typ(other, "array or string")),
        }
    }

    fn map_values<'a, Outputs: Iterator<Item = ValX<'a, Self>>>(
        self,
        opt: Opt,
        update: impl Fn(Self) -> Outputs,
    ) -> ValX<'a, Self> {
        match self {
            Self::Array(items) => {
                Rc::unwrap_or_clone(items).into_iter().filter_map(|item| update(item).next()).collect()
            }
            Self::Object(object) => {
                let entries = Rc::unwrap_or_clone(object).into_iter();
                let updated = entries.filter_map(|(key, item)| Some(update(item).next()?.map(|item| (key, item))));
                Ok(Self::Object(Rc::new(updated.collect::<Result<_, _>>()?)))
            }
            other => opt.fail(other, |other| Exn::from(Error::typ(other, "array or object"))),
        }
    }

    fn map_index<'a, Outputs: Iterator<Item = ValX<'a, Self>>>(
        self,
        index: &Self,
        opt: Opt,
        update: impl Fn(Self) -> Outputs,
    ) -> ValX<'a, Self> {
        match (self, index) {
            (own @ (Self::Null | Self::Array(_)), Self::Object(path)) => own.map_range(as_slice(path), opt, update),
            (Self::Null, Self::Text(_)) => Self::Object(Rc::default()).map_index(index, opt, update),
            (Self::Null, Self::Number(..)) => Self::Array(Rc::default()).map_index(index, opt, update),
            (Self::Object(mut shared), Self::Text(key)) => {
                let object = Rc::make_mut(&mut shared);
                match update(object.get_mut(key).map(std::mem::take).unwrap_or_default()).next().transpose()? {
                    Some(new) => object.insert(key.clone(), new),
                    None => object.shift_remove(key),
                };
                Ok(Self::Object(shared))
            }
            (Self::Array(mut shared), Self::Number(at, _)) if (-(shared.len() as f64)..MAX_INDEX).contains(at) => {
                let items = Rc::make_mut(&mut shared);
                let at = if *at < 0.0 { at + items.len() as f64 } else { *at } as usize;
                match update(items.get_mut(at).map(std::mem::take).unwrap_or_default()).next().transpose()? {
                    Some(new) => {
                        items.resize(items.len().max(at + 1), Self::Null);
                        items[at] = new;
                    }
                    None if at < items.len() => drop(items.remove(at)),
                    None => {}
                }
                Ok(Self::Array(shared))
            }
            (other, _) => opt.fail(other, |other| Exn::from(Error::index(other, index.clone()))),
        }
    }

    fn map_range<'a, Outputs: Iterator<Item = ValX<'a, Self>>>(
        self,
        range: Range<Option<&Self>>,
        opt: Opt,
        update: impl Fn(Self) -> Outputs,
    ) -> ValX<'a, Self> {
        let Self::Array(mut items) = self else { return opt.fail(self, |other| Exn::from(Error::typ(other, "array"))) };
        let range = bounds(range, items.len())?;
        match update(items[range.clone()].iter().cloned().collect()).next().transpose()?.unwrap_or(Self::from_iter([]))
        {
            Self::Array(new) => Rc::make_mut(&mut items).splice(range, Rc::unwrap_or_clone(new)),
            other => return Err(Error::typ(other, "array").into()),
        };
        Ok(Self::Array(items))
    }

    fn as_bool(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    fn into_string(self) -> Self {
        Self::text(&self.to_text())
    }
}

impl jaq_std::ValT for Json {
    fn into_seq<Items: FromIterator<Self>>(self) -> Result<Items, Self> {
        if let Self::Array(items) = self { Ok(Rc::unwrap_or_clone(items).into_iter().collect()) } else { Err(self) }
    }

    fn is_int(&self) -> bool {
        self.number().is_some_and(|number| number.fract() == 0.0)
    }

    fn as_isize(&self) -> Option<isize> {
        self.number().filter(|_| self.is_int()).and_then(|number| isize::try_from(number as i64).ok())
    }

    fn as_f64(&self) -> Option<f64> {
        self.number()
    }

    fn is_utf8_str(&self) -> bool {
        matches!(self, Self::Text(_))
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        Self::text(part)
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self::text(bytes.as_ref())
    }
}
