//! Reads an OpenClaw config with its `$include`s.

use std::path::Path;

use creel_core::Home;
use creel_core::config::read_plain;
use creel_runtime::Error;
use serde_json::Value;

/// This limit also ends a cycle of includes.
const MAX_DEPTH: usize = 10;
const MAX_FILES: usize = 200;

pub fn read(home: &Home, file: &Path) -> Result<Value, Error> {
    let value = Reader { home, root: file.parent().unwrap_or(file), files: 0 }.read(file, 0)?;
    if value.is_object() {
        Ok(value)
    } else {
        Err(Error::Config(format!("{}: a config must be an object", file.display())))
    }
}

struct Reader<'a> {
    home: &'a Home,
    root: &'a Path,
    files: usize,
}

impl Reader<'_> {
    fn read(&mut self, file: &Path, depth: usize) -> Result<Value, Error> {
        self.files += 1;
        if depth > MAX_DEPTH || self.files > MAX_FILES {
            return Err(Error::Config(format!(
                "{}: $include may go 10 deep and name 200 files; is there a cycle?",
                file.display()
            )));
        }
        let mut value = read_plain(self.home, file)?;
        self.expand(&mut value, file, depth)?;
        Ok(value)
    }

    fn expand(&mut self, value: &mut Value, file: &Path, depth: usize) -> Result<(), Error> {
        let Value::Object(keys) = value else {
            return value.as_array_mut().into_iter().flatten().try_for_each(|item| self.expand(item, file, depth));
        };
        let included = keys.shift_remove("$include");
        keys.values_mut().try_for_each(|inner| self.expand(inner, file, depth))?;
        let Some(included) = included else { return Ok(()) };
        let mut whole = Value::Null;
        for name in included.as_array().map_or(std::slice::from_ref(&included), Vec::as_slice) {
            let path = name.as_str().and_then(|name| file.with_file_name(name).canonicalize().ok());
            let Some(path) = path.filter(|path| path.starts_with(self.root)) else {
                let file = file.display();
                return Err(Error::Config(format!("{file}: $include {name} must name a file in the config's folder")));
            };
            merge(&mut whole, self.read(&path, depth + 1)?);
        }
        if !keys.is_empty() {
            merge(&mut whole, value.take());
        }
        *value = whole;
        Ok(())
    }
}

/// Lists are joined, so no entry of a deny list is lost.
fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            for (key, value) in more {
                merge(into.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(into), Value::Array(more)) => into.extend(more),
        (into, more) => *into = more,
    }
}
