//! The parameters of a statement.

use std::borrow::Cow;

use serde::Serialize;

use crate::{Error, Result};

/// A null has a type too, since PostgreSQL cannot tell it from `?1 IS NULL`.
#[derive(Debug, Clone)]
pub enum Param<'a> {
    Flag(Option<bool>),
    Integer(Option<i64>),
    Real(Option<f64>),
    Text(Option<Cow<'a, str>>),
}

pub trait ToSql {
    const NULL: Param<'static>;

    fn to_sql(&self) -> Result<Param<'_>>;
}

macro_rules! integer_param {
    ($($kind:ty),*) => {$(
        impl ToSql for $kind {
            const NULL: Param<'static> = Param::Integer(None);

            fn to_sql(&self) -> Result<Param<'_>> {
                let too_large = || Error::Database(format!("the number {self} is too large to store"));
                Ok(Param::Integer(Some(i64::try_from(i128::from(*self)).map_err(|_| too_large())?)))
            }
        }
    )*};
}

integer_param!(i64, u32, u64);

impl ToSql for usize {
    const NULL: Param<'static> = Param::Integer(None);

    /// These are counts and limits, so one that does not fit means "all".
    fn to_sql(&self) -> Result<Param<'_>> {
        Ok(Param::Integer(Some(i64::try_from(*self).unwrap_or(i64::MAX))))
    }
}

impl ToSql for bool {
    const NULL: Param<'static> = Param::Flag(None);

    fn to_sql(&self) -> Result<Param<'_>> {
        Ok(Param::Flag(Some(*self)))
    }
}

impl ToSql for f64 {
    const NULL: Param<'static> = Param::Real(None);

    fn to_sql(&self) -> Result<Param<'_>> {
        Ok(Param::Real(Some(*self)))
    }
}

impl ToSql for str {
    const NULL: Param<'static> = Param::Text(None);

    fn to_sql(&self) -> Result<Param<'_>> {
        Ok(Param::Text(Some(self.into())))
    }
}

impl ToSql for String {
    const NULL: Param<'static> = Param::Text(None);

    fn to_sql(&self) -> Result<Param<'_>> {
        self.as_str().to_sql()
    }
}

impl<T: ToSql + ?Sized> ToSql for &T {
    const NULL: Param<'static> = T::NULL;

    fn to_sql(&self) -> Result<Param<'_>> {
        (**self).to_sql()
    }
}

impl<T: ToSql> ToSql for Option<T> {
    const NULL: Param<'static> = T::NULL;

    fn to_sql(&self) -> Result<Param<'_>> {
        self.as_ref().map_or(Ok(T::NULL), T::to_sql)
    }
}

/// A value in a JSON column.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    const NULL: Param<'static> = Param::Text(None);

    fn to_sql(&self) -> Result<Param<'_>> {
        let text = serde_json::to_string(&self.0).map_err(|error| Error::Database(error.to_string()))?;
        Ok(Param::Text(Some(text.into())))
    }
}

/// A tuple of values, or one value in an array.
pub trait Params {
    fn with<R>(&self, run: impl FnOnce(&[Param<'_>]) -> Result<R>) -> Result<R>;
}

impl<T: ToSql> Params for [T; 1] {
    fn with<R>(&self, run: impl FnOnce(&[Param<'_>]) -> Result<R>) -> Result<R> {
        run(&[self[0].to_sql()?])
    }
}

macro_rules! tuple_params {
    ($($kind:ident $index:tt),*) => {
        impl<$($kind: ToSql),*> Params for ($($kind,)*) {
            fn with<R>(&self, run: impl FnOnce(&[Param<'_>]) -> Result<R>) -> Result<R> {
                run(&[$(self.$index.to_sql()?),*])
            }
        }
    };
}

tuple_params!();
tuple_params!(A 0, B 1);
tuple_params!(A 0, B 1, C 2);
tuple_params!(A 0, B 1, C 2, D 3);
tuple_params!(A 0, B 1, C 2, D 3, E 4);
tuple_params!(A 0, B 1, C 2, D 3, E 4, F 5);
tuple_params!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
tuple_params!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
