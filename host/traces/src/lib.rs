//! Sends spans to an OpenTelemetry collector, as OTLP in protobuf over HTTP. It knows no session or turn.
//!
//! It stands in for the official SDK, whose spans get random ids and end in the process that began them. A creel turn may
//! end in another process, which must arrive at the same ids.
//!
//! This crate is internal.

mod collector;
mod context;
mod exporter;
mod otlp;
mod settings;
mod span;
mod variables;

pub use context::{Sampler, SpanId, TraceId, TraceParent};
pub use exporter::Exporter;
pub use settings::Settings;
pub use span::{Span, SpanKind};
pub use variables::SettingError;
