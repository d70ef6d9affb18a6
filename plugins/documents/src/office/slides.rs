//! A pptx file's text, slide by slide, with the speaker's notes.

use std::collections::HashMap;

use creel_sdk::Result;
use roxmltree::Node;

use super::package::{Package, damaged};
use super::xml::{self, at, attribute, children, descendants, name};
use crate::excerpt::Excerpt;

pub fn read(package: &mut Package<'_>, main: &str, excerpt: &mut Excerpt) -> Result<()> {
    let (links, text) = (package.links(main)?, package.part(main)?);
    let presentation = xml::parse(&text).map_err(damaged)?;
    // A list of sections names the slides again, without links.
    let slides: Vec<&str> = descendants(presentation.root(), "sldId").filter_map(xml::link_id).collect();
    for index in excerpt.wanted_pages(slides.len(), "slide")? {
        let part =
            links.with_id(slides[index]).ok_or_else(|| damaged(format_args!("slide {} is missing", index + 1)))?;
        let text = package.part(part)?;
        let slide = xml::parse(&text).map_err(damaged)?;
        let hidden =
            if matches!(slide.root_element().attribute("show"), Some("0" | "false")) { ", hidden" } else { "" };
        if !excerpt.begin_page(index, &format!("Slide {} of {}{hidden}", index + 1, slides.len())) {
            break;
        }
        let mut lines = shapes(slide.root());
        let links = package.links(part)?;
        for part in links.all_of_kind("chart") {
            lines.extend(chart(xml::parse(&package.part(part)?).map_err(damaged)?.root()));
        }
        for part in links.all_of_kind("diagramData") {
            lines.extend(shapes(xml::parse(&package.part(part)?).map_err(damaged)?.root()));
        }
        if let Some(part) = links.of_kind("notesSlide") {
            let notes = shapes(xml::parse(&package.part(part)?).map_err(damaged)?.root()).join("\n");
            lines.extend((!notes.is_empty()).then(|| format!("[Notes: {notes}]")));
        }
        excerpt.add(&if lines.is_empty() { "[No text.]".into() } else { lines.join("\n") });
    }
    Ok(())
}

/// A line for each paragraph and each row within `parent`.
fn shapes(parent: Node<'_, '_>) -> Vec<String> {
    let mut lines = Vec::new();
    for node in parent.children() {
        let placeholder = at(node, &["nvSpPr", "nvPr", "ph"]).and_then(|placeholder| attribute(placeholder, "type"));
        match (name(node), placeholder) {
            ("Fallback", _) | (_, Some("sldNum" | "sldImg")) => {}
            (_, Some("title" | "ctrTitle")) => lines.extend(shapes(node).iter().map(|title| format!("# {title}"))),
            ("p", _) => lines.extend(paragraph(node)),
            ("tr", _) => {
                lines.push(xml::table_row(&Vec::from_iter(children(node, "tc").map(|cell| shapes(cell).join("\n")))))
            }
            ("pic", _) => lines.push("[picture]".into()),
            _ => lines.extend(shapes(node)),
        }
    }
    lines
}

fn paragraph(paragraph: Node<'_, '_>) -> Option<String> {
    let pieces = paragraph.descendants().filter_map(|node| match name(node) {
        "t" => node.text(),
        "br" => Some("\n"),
        _ => None,
    });
    let text: String = pieces.collect();
    let depth = at(paragraph, &["pPr"]).and_then(|settings| attribute(settings, "lvl")?.parse::<u8>().ok());
    (!text.trim().is_empty()).then(|| "  ".repeat(depth.unwrap_or(0).into()) + &text)
}

/// A chart's titles, and a line for each series of values.
fn chart(root: Node<'_, '_>) -> Vec<String> {
    let mut lines = vec!["[chart]".to_string()];
    lines.extend(descendants(root, "title").flat_map(shapes));
    for series in descendants(root, "ser") {
        let points = |holders: [&'static str; 2]| -> Vec<(&str, &str)> {
            let holder = holders.into_iter().find_map(|holder| at(series, &[holder]));
            let points = holder.into_iter().flat_map(|holder| descendants(holder, "pt"));
            points.filter_map(|point| Some((attribute(point, "idx")?, at(point, &["v"])?.text()?))).collect()
        };
        let labels: HashMap<_, _> = points(["cat", "xVal"]).into_iter().rev().collect();
        let labelled =
            |(index, value)| labels.get(index).map_or(String::from(value), |label| format!("{label} = {value}"));
        let values: Vec<String> = points(["val", "yVal"]).into_iter().map(labelled).collect();
        let title = at(series, &["tx"]).and_then(|title| descendants(title, "v").next()?.text());
        lines.push(format!("{}: {}", title.unwrap_or("Series"), values.join("; ")));
    }
    lines
}
