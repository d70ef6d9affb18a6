//! What the standard `OTEL_*` variables ask for. A value that cannot be honoured is an error.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Sampler;
use crate::collector::Collector;
use crate::span::AttributeLimits;
use crate::variables::{Result, Variable, Variables};

const BOOLEAN: [(&str, bool); 2] = [("true", true), ("false", false)];

pub struct Settings {
    pub sampler: Sampler,
    /// Whether spans hold messages, arguments, results and the texts of errors.
    pub has_content: bool,
    /// Whether a caller's `traceparent` is honoured.
    pub follows_callers: bool,
    pub(crate) collector: Collector,
    pub(crate) batching: Batching,
    pub(crate) limits: AttributeLimits,
    pub(crate) resource: BTreeMap<String, String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Batching {
    pub delay: Duration,
    /// For one batch, with its retries.
    pub timeout: Duration,
    pub max_waiting: usize,
    pub max_batch: usize,
}

impl Settings {
    /// `None` unless the variables name an endpoint or the exporter `otlp`.
    pub fn read(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let variables = Variables(lookup);
        if !is_on(&variables)? {
            return Ok(None);
        }
        if let Some(file) = variables.get("OTEL_CONFIG_FILE").or(variables.get("OTEL_EXPERIMENTAL_CONFIG_FILE")) {
            return Err(file.error("must be unset, since creel reads only the variables"));
        }
        let content = [("true", true), ("false", false), ("span_only", true), ("no_content", false)];
        let capture = variables.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        Ok(Some(Self {
            sampler: sampler(&variables)?,
            has_content: capture.map_or(Ok(false), |capture| capture.choice(&content))?,
            follows_callers: variables.get("OTEL_PROPAGATORS").map_or(Ok(true), has_trace_context)?,
            collector: Collector::named_by(&variables)?,
            batching: batching(&variables)?,
            limits: limits(&variables)?,
            resource: resource(&variables)?,
        }))
    }
}

fn is_on(variables: &Variables<'_>) -> Result<bool> {
    let (exporter, disabled) = (variables.get("OTEL_TRACES_EXPORTER"), variables.get("OTEL_SDK_DISABLED"));
    let is_asked_for = exporter.is_some() || variables.of_exporter("ENDPOINT").is_some();
    if !is_asked_for || disabled.map_or(Ok(false), |disabled| disabled.choice(&BOOLEAN))? {
        return Ok(false);
    }
    exporter.map_or(Ok(true), |exporter| exporter.choice(&[("otlp", true), ("none", false)]))
}

fn sampler(variables: &Variables<'_>) -> Result<Sampler> {
    let kinds = [
        ("always_on", (Some(1.0), false)),
        ("always_off", (Some(0.0), false)),
        ("traceidratio", (None, false)),
        ("parentbased_always_on", (Some(1.0), true)),
        ("parentbased_always_off", (Some(0.0), true)),
        ("parentbased_traceidratio", (None, true)),
    ];
    let kind = variables.get("OTEL_TRACES_SAMPLER");
    let (fixed_ratio, follows_parent) = kind.map_or(Ok((Some(1.0), true)), |kind| kind.choice(&kinds))?;
    let ratio = match (fixed_ratio, variables.get("OTEL_TRACES_SAMPLER_ARG")) {
        (Some(ratio), _) => ratio,
        (None, None) => 1.0,
        (None, Some(argument)) => {
            let ratio = argument.value.parse::<f64>().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
            ratio.ok_or_else(|| argument.error("must be a number from 0 to 1"))?
        }
    };
    Ok(Sampler { ratio, follows_parent })
}

/// creel puts no baggage into spans, so that propagator leaves it nothing to do.
fn has_trace_context(list: Variable) -> Result<bool> {
    let mut has_it = false;
    for value in list.value.split(',') {
        let item = Variable { name: list.name.clone(), value: value.trim().into() };
        has_it |= item.choice(&[("tracecontext", true), ("baggage", false), ("none", false)])?;
    }
    Ok(has_it)
}

fn batching(variables: &Variables<'_>) -> Result<Batching> {
    let count = |name, default| variables.get(name).map_or(Ok(default), |count| count.count(1));
    let (delay, timeout) = (variables.get("OTEL_BSP_SCHEDULE_DELAY"), variables.get("OTEL_BSP_EXPORT_TIMEOUT"));
    let max_waiting = count("OTEL_BSP_MAX_QUEUE_SIZE", 2048)?;
    Ok(Batching {
        delay: delay.map_or(Ok(Duration::from_secs(5)), |delay| delay.duration())?,
        timeout: timeout.map_or(Ok(Duration::from_secs(30)), |timeout| timeout.timeout())?,
        max_waiting,
        max_batch: count("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512)?.min(max_waiting),
    })
}

fn limits(variables: &Variables<'_>) -> Result<AttributeLimits> {
    let limit = |name: &str, default| {
        let for_spans = variables.get(&format!("OTEL_SPAN_ATTRIBUTE_{name}_LIMIT"));
        let set = for_spans.or_else(|| variables.get(&format!("OTEL_ATTRIBUTE_{name}_LIMIT")));
        set.map_or(Ok(default), |limit| limit.count(0))
    };
    Ok(AttributeLimits { count: limit("COUNT", 128)?, length: limit("VALUE_LENGTH", usize::MAX)? })
}

fn resource(variables: &Variables<'_>) -> Result<BTreeMap<String, String>> {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let host = host.trim();
    let instance = format!("{host}:{}", std::process::id());
    let defaults = [
        ("service.name", "creel"),
        ("service.version", env!("CARGO_PKG_VERSION")),
        ("service.instance.id", instance.as_str()),
        ("host.name", host),
    ];
    let mut resource: BTreeMap<String, String> = defaults.map(|(key, value)| (key.into(), value.into())).into();
    if let Some(attributes) = variables.get("OTEL_RESOURCE_ATTRIBUTES") {
        resource.extend(attributes.pairs()?);
    }
    if let Some(name) = variables.get("OTEL_SERVICE_NAME") {
        resource.insert("service.name".into(), name.value);
    }
    Ok(resource)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` are given without `OTEL_`, and parted by spaces. The last of a name holds.
    fn read(variables: &str) -> Result<Option<Settings>> {
        let value_of = |name: &str| {
            let start = format!("{}=", name.strip_prefix("OTEL_")?);
            variables.rsplit(' ').find_map(|variable| variable.strip_prefix(&start)).map(String::from)
        };
        Settings::read(&value_of)
    }

    #[test]
    fn traces_are_off_unless_an_endpoint_or_the_exporter_is_named() {
        for variables in [
            "",
            "SERVICE_NAME=x EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_ENDPOINT=",
            "EXPORTER_OTLP_ENDPOINT=http://a.test TRACES_EXPORTER=none",
            "TRACES_EXPORTER=zipkin SDK_DISABLED=TRUE",
        ] {
            assert!(read(variables).unwrap().is_none(), "{variables}");
        }
    }

    #[test]
    fn the_endpoint_for_all_signals_gets_a_path_and_the_one_for_traces_stands_as_it_is() {
        for (variables, url) in [
            ("TRACES_EXPORTER=otlp", "http://localhost:4318/v1/traces"),
            ("EXPORTER_OTLP_ENDPOINT=https://a.test/base", "https://a.test/base/v1/traces"),
            ("EXPORTER_OTLP_ENDPOINT=http://a.test/base/", "http://a.test/base/v1/traces"),
            ("EXPORTER_OTLP_ENDPOINT=http://a.test EXPORTER_OTLP_TRACES_ENDPOINT=http://b.test", "http://b.test/"),
        ] {
            assert_eq!(read(variables).unwrap().unwrap().collector.url.as_str(), url);
        }
    }

    #[test]
    fn a_value_that_cannot_be_honoured_is_refused_by_its_name_and_is_not_shown() {
        for variable in [
            "TRACES_EXPORTER=private",
            "SDK_DISABLED=private",
            "CONFIG_FILE=private",
            "EXPORTER_OTLP_ENDPOINT=private:4318",
            "EXPORTER_OTLP_PROTOCOL=grpc",
            "EXPORTER_OTLP_TRACES_PROTOCOL=http/json",
            "EXPORTER_OTLP_HEADERS=private",
            "EXPORTER_OTLP_HEADERS=key=private%0A",
            "EXPORTER_OTLP_COMPRESSION=private",
            "EXPORTER_OTLP_TIMEOUT=-1",
            "EXPORTER_OTLP_CERTIFICATE=private",
            "EXPORTER_OTLP_CERTIFICATE=Cargo.toml",
            "EXPORTER_OTLP_CLIENT_KEY=Cargo.toml",
            "TRACES_SAMPLER=xray",
            "TRACES_SAMPLER_ARG=1.5",
            "PROPAGATORS=tracecontext,b3",
            "BSP_MAX_QUEUE_SIZE=0",
            "BSP_SCHEDULE_DELAY=5s",
            "ATTRIBUTE_COUNT_LIMIT=private",
            "RESOURCE_ATTRIBUTES==private",
            "INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=event_only",
        ] {
            let Err(error) = read(&format!("TRACES_EXPORTER=otlp TRACES_SAMPLER=traceidratio {variable}")) else {
                panic!("{variable} was taken");
            };
            let (error, name) = (error.to_string(), variable.split('=').next().unwrap());
            assert!(error.starts_with(&format!("OTEL_{name} ")) && !error.contains("private"), "{variable}: {error}");
        }
    }
}
