//! What many routes take: a session's key, and the size and place of a page.

use axum::Json;
use creel_admin::Page;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Failure, Result};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

pub type Listing<T> = Result<Json<Page<T>>>;

/// Declares the query of a list: its own filters, and the two parameters that every list has.
macro_rules! list_query {
    ($name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty,)* }) => {
        #[derive(Default, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields, default)]
        pub struct $name {
            $($(#[$doc])* $field: $kind,)*
            /// From 1 to 1,000; 100 unless given.
            pub limit: Option<usize>,
            /// The `next` of the page before.
            pub cursor: Option<String>,
        }
    };
}
pub(crate) use list_query;

list_query!(Paging {});

pub fn size(limit: Option<usize>) -> Result<usize> {
    match limit.unwrap_or(DEFAULT_PAGE) {
        limit @ 1..=MAX_PAGE => Ok(limit),
        _ => Err(Failure::bad_request("limit must be from 1 to 1,000")),
    }
}

impl Paging {
    pub fn slice<T>(self, all: Vec<T>) -> Listing<T> {
        Ok(Json(Page::slice(all, self.cursor.as_deref(), size(self.limit)?)?))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Key {
    /// A session key, a name under the default agent, or a session id.
    pub key: String,
}
