//! What people have added to a page: the values in a form, and comments.

use hayro_syntax::object::{Array, Dict, Name, Object};
use hayro_syntax::page::Page;

use super::streams::text_string;

pub fn lines(page: &Page<'_>) -> Vec<String> {
    let Some(annotations) = page.raw().get::<Array<'_>>("Annots") else { return Vec::new() };
    let mut lines: Vec<String> = annotations.filter_iter::<Dict<'_>>().filter_map(|found| line(&found)).collect();
    // Each button of a group has the group's value.
    lines.dedup();
    lines
}

fn line(annotation: &Dict<'_>) -> Option<String> {
    match &*annotation.get::<Name<'_>>("Subtype")? {
        b"Widget" => {
            let own_or_inherited = |key| text(annotation, key).or_else(|| text(&annotation.get("Parent")?, key));
            let label = own_or_inherited("TU").or_else(|| own_or_inherited("T"))?;
            Some(format!("[Field {label}: {}]", own_or_inherited("V")?))
        }
        b"Link" | b"Popup" => None,
        _ => Some(format!("[Comment: {}]", text(annotation, "Contents")?)),
    }
}

fn text(dictionary: &Dict<'_>, key: &str) -> Option<String> {
    let text = match dictionary.get(key)? {
        Object::String(string) => text_string(&string),
        Object::Name(name) => String::from_utf8_lossy(&name).into_owned(),
        _ => return None,
    };
    Some(text.replace(char::is_control, " ")).filter(|text| !text.trim().is_empty())
}
