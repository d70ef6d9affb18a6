//! The ids of rows. Each kind has a type of its own, so that two cannot be mixed up.

macro_rules! id {
    ($($name:ident),*) => {$(
        #[derive(
            Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
        )]
        pub struct $name(pub i64);
    )*};
}

id!(BudgetId, EndingId, EntryId, ExchangeId, MailId, RequestId, RunId, SessionId, TurnId);

impl RequestId {
    /// Each request has a budget, under the same number.
    pub fn budget(self) -> BudgetId {
        BudgetId(self.0)
    }
}
