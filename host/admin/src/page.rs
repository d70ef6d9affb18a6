//! Long lists, a part at a time. A cursor is one or more numbers, joined by dots.

use creel_runtime::Error;
use schemars::JsonSchema;
use serde::Serialize;

/// Part of a list.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` for the rest, if there is more.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// `found` was asked for with one more than `limit`, to learn whether there is more.
    pub(crate) fn of(mut found: Vec<T>, limit: usize, cursor_after: impl FnOnce(&T) -> String) -> Self {
        let has_more = found.len() > limit;
        found.truncate(limit);
        let next = if has_more { found.last().map(cursor_after) } else { None };
        Self { items: found, next }
    }

    pub(crate) fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(convert).collect(), next: self.next }
    }

    /// As [`Self::map`], for a conversion that reads the store.
    pub(crate) async fn try_map<U, F>(self, convert: impl Fn(T) -> F) -> Result<Page<U>, Error>
    where
        F: Future<Output = Result<U, Error>>,
    {
        let mut items = Vec::new();
        for item in self.items {
            items.push(convert(item).await?);
        }
        Ok(Page { items, next: self.next })
    }

    /// A page of a list that is short enough to be made whole.
    pub fn slice(all: Vec<T>, cursor: Option<&str>, limit: usize) -> Result<Self, Error> {
        let start = parse_cursor(cursor)?.map_or(0, |[start]| start.unsigned_abs() as usize).min(all.len());
        let next = (all.len() > start + limit).then(|| (start + limit).to_string());
        Ok(Self { items: all.into_iter().skip(start).take(limit).collect(), next })
    }
}

pub(crate) fn parse_cursor<const N: usize>(cursor: Option<&str>) -> Result<Option<[i64; N]>, Error> {
    let Some(cursor) = cursor else { return Ok(None) };
    let not_ours = || Error::Usage("the cursor is not one that this list gave out".into());
    let numbers: Vec<i64> = cursor.split('.').map(str::parse).collect::<Result<_, _>>().map_err(|_| not_ours())?;
    numbers.try_into().map(Some).map_err(|_| not_ours())
}
