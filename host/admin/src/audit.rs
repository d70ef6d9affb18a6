//! Reading the audit log.

use std::sync::Arc;

use creel_runtime::Error;
use creel_tools::{AuditQuery, AuditRecord, Toolbox};
use schemars::JsonSchema;
use serde::Serialize;

use crate::call_summary::summarize;
use crate::page::{Page, parse_cursor};

/// Bounds what a made-up cursor can have read.
const MAX_RECORDS_OF_ONE_TIME: i64 = 100_000;

/// A record in a list.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ListedCall {
    #[serde(flatten)]
    pub record: AuditRecord,
    /// The call on one line.
    pub summary: String,
}

impl From<AuditRecord> for ListedCall {
    fn from(record: AuditRecord) -> Self {
        // The log keeps only the start of long arguments, which is then no JSON.
        let arguments = record.arguments.parse().unwrap_or_else(|_| record.arguments.as_str().into());
        let summary = match &record.approval {
            Some(approval) => approval.action.clone(),
            None => summarize(&record.tool, &arguments),
        };
        Self { record, summary }
    }
}

pub struct Audit {
    pub(crate) toolbox: Arc<Toolbox>,
}

impl Audit {
    /// Oldest first. A filter that few records pass goes through whole files, so they are read on another thread.
    pub async fn query(&self, query: AuditQuery) -> Result<Vec<AuditRecord>, Error> {
        let toolbox = self.toolbox.clone();
        let found = tokio::task::spawn_blocking(move || toolbox.audit.query(&query)).await;
        Ok(found.map_err(|error| Error::Failed(error.to_string()))??)
    }

    /// Newest first. The cursor is a time, and how many records of that very time have been given.
    pub async fn page(
        &self,
        mut query: AuditQuery,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<ListedCall>, Error> {
        let cursor = parse_cursor(cursor)?;
        let given = cursor.map_or(0, |[_, given]| given.clamp(0, MAX_RECORDS_OF_ONE_TIME) as usize);
        query.until = cursor.map(|[time, _]| time).or(query.until);
        query.limit = Some(given + limit + 1);
        let mut found = self.query(query).await?;
        found.reverse();
        let times: Vec<_> = found.iter().take(given + limit).map(|record| record.time).collect();
        let cursor_after = |last: &AuditRecord| {
            let given = times.iter().filter(|time| **time == last.time).count();
            format!("{}.{given}", last.time)
        };
        Ok(Page::of(found.into_iter().skip(given).collect(), limit, cursor_after).map(ListedCall::from))
    }
}
