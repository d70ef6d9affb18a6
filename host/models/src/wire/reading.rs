//! What the formats share in reading a stream's events.

use serde_json::Value;

use crate::Error;

/// More than any provider allows, and few enough that a hostile stream cannot make assembly slow.
const MAX_PARTS: usize = 1024;

pub fn unknown_shape(what: &str) -> Error {
    Error::unreadable(format!("the reply is in a shape that creel does not know ({what}); check the provider's api"))
}

/// Fails if a reply that has this many parts may have no more.
pub fn check_room(parts: usize) -> Result<(), Error> {
    if parts < MAX_PARTS {
        Ok(())
    } else {
        Err(Error::unreadable(format!("the reply has more than {MAX_PARTS} parts")))
    }
}

/// A field that must be text.
pub fn text_field<'a>(object: &'a Value, name: &str) -> Result<&'a str, Error> {
    object[name].as_str().ok_or_else(|| unknown_shape(&format!("{} has no text in `{name}`", object["type"])))
}

/// A call's arguments as text. Some servers send the object itself.
pub fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        object => object.to_string(),
    }
}

/// The items of an array. Any other value has none.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
