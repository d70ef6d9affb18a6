//! Checks a value against the cheap keywords of a JSON Schema (draft 2020-12).
//!
//! A plugin's schema runs in the host, outside every limit, and a few references or patterns can describe an enormous
//! amount of work. So those keywords are left out, which refuses nothing valid, and the steps of a check are
//! counted.

mod checking;
mod fault;
mod reading;
mod rules;
#[cfg(test)]
mod tests;

pub use reading::SchemaError;
pub(crate) use rules::Schema;
