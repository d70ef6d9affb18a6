//! The types of value that OpenTelemetry's environment variables have.

use std::time::Duration;

use percent_encoding::percent_decode_str;

/// It never quotes the value, which may hold a key.
#[derive(Debug, thiserror::Error)]
#[error("{name} {demand}; correct it, or set OTEL_SDK_DISABLED=true to send no traces")]
pub struct SettingError {
    name: String,
    demand: String,
}

pub(crate) type Result<T> = std::result::Result<T, SettingError>;

/// A variable that is set.
pub(crate) struct Variable {
    pub name: String,
    pub value: String,
}

impl Variable {
    pub fn error(&self, demand: impl Into<String>) -> SettingError {
        SettingError { name: self.name.clone(), demand: demand.into() }
    }

    /// What goes with its value, in any letter case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&self.value));
        chosen.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
            self.error(format!("must be {}", words.join(" or ")))
        })
    }

    pub fn count(&self, least: usize) -> Result<usize> {
        let count = self.value.parse::<i32>().ok().and_then(|count| usize::try_from(count).ok());
        count.filter(|count| *count >= least).ok_or_else(|| self.error(format!("must be a whole number from {least}")))
    }

    pub fn duration(&self) -> Result<Duration> {
        let millis = self.count(0).map_err(|_| self.error("must be a whole number of milliseconds"))?;
        Ok(Duration::from_millis(millis as u64))
    }

    /// A timeout of 0 stands for none.
    pub fn timeout(&self) -> Result<Duration> {
        let timeout = self.duration()?;
        Ok(if timeout.is_zero() { Duration::from_millis(i32::MAX as u64) } else { timeout })
    }

    /// `key=value,key=value`, with percent escapes.
    pub fn pairs(&self) -> Result<Vec<(String, String)>> {
        let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
        let pair = |item: &str| {
            let (key, value) = item.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
            Some((decode(key)?, decode(value)?))
        };
        let items = self.value.split(',').filter(|item| !item.trim().is_empty());
        items.map(pair).collect::<Option<_>>().ok_or_else(|| self.error("must have the form key=value,key=value"))
    }

    pub fn file(&self) -> Result<Vec<u8>> {
        std::fs::read(&self.value).map_err(|error| self.error(format!("names a file that cannot be read: {error}")))
    }
}

pub(crate) struct Variables<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<Variable> {
        let value = (self.0)(name)?.trim().to_string();
        (!value.is_empty()).then(|| Variable { name: name.into(), value })
    }

    /// An option of the exporter. The variable for traces goes before the one for all signals.
    pub fn of_exporter(&self, option: &str) -> Option<Variable> {
        let for_traces = self.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{option}"));
        for_traces.or_else(|| self.get(&format!("OTEL_EXPORTER_OTLP_{option}")))
    }
}
