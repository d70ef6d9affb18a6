//! A docx file's text, with tracked changes accepted. It has no pages: those depend on the program that lays it out.

use std::collections::HashMap;

use creel_sdk::Result;
use roxmltree::Node;

use super::formula;
use super::numbering::Numbering;
use super::package::{Links, Package, damaged};
use super::xml::{self, at, attribute, children, name, value};
use crate::excerpt::Excerpt;

/// Deleted text, the second copy of a drawing, and settings, whose `tab` is no character.
const LEFT_OUT: [&str; 6] = ["del", "moveFrom", "Fallback", "pPr", "rPr", "rt"];

/// What a paragraph or its style says of its place in the outline.
#[derive(Clone, Default)]
struct Role {
    heading: Option<usize>,
    list: Option<String>,
    depth: Option<usize>,
}

#[derive(Default)]
struct Reader {
    styles: HashMap<String, Role>,
    numbering: Numbering,
    /// Those of the part that is being read.
    links: Links,
}

pub fn read(package: &mut Package<'_>, main: &str, excerpt: &mut Excerpt) -> Result<()> {
    excerpt.wanted_pages(1, "page")?;
    let (links, mut reader) = (package.links(main)?, Reader::default());
    if let Some(part) = links.of_kind("styles") {
        reader.styles = styles(xml::parse(&package.part(part)?).map_err(damaged)?.root_element());
    }
    if let Some(part) = links.of_kind("numbering") {
        reader.numbering = Numbering::new(xml::parse(&package.part(part)?).map_err(damaged)?.root_element());
    }
    let mut lines = reader.part(package, main)?;
    if lines.is_empty() {
        lines.push("[No text.]".into());
    }
    for kind in ["footnotes", "endnotes", "comments"] {
        for part in links.all_of_kind(kind) {
            lines.extend(reader.part(package, part)?);
        }
    }
    for (kind, label) in [("header", "Header"), ("footer", "Footer")] {
        for part in links.all_of_kind(kind) {
            let text = reader.part(package, part)?.join(" ");
            let line = format!("[{label}: {text}]");
            if !text.is_empty() && !lines.contains(&line) {
                lines.push(line);
            }
        }
    }
    lines.iter().for_each(|line| excerpt.add(line));
    Ok(())
}

fn styles(root: Node<'_, '_>) -> HashMap<String, Role> {
    let style = |style| {
        let name = value(style, &["name"])?.to_lowercase();
        let by_name =
            if name == "title" { Some(1) } else { name.strip_prefix("heading ").and_then(|level| level.parse().ok()) };
        let role = role(style);
        Some((attribute(style, "styleId")?.to_string(), Role { heading: role.heading.or(by_name), ..role }))
    };
    children(root, "style").filter_map(style).collect()
}

fn role(node: Node<'_, '_>) -> Role {
    let number = |path| value(node, path).and_then(|number| number.parse::<usize>().ok());
    Role {
        // Level 9 is body text.
        heading: number(&["pPr", "outlineLvl"]).filter(|level| *level < 9).map(|level| level + 1),
        list: value(node, &["pPr", "numPr", "numId"]).map(String::from),
        depth: number(&["pPr", "numPr", "ilvl"]),
    }
}

impl Reader {
    fn part(&mut self, package: &mut Package<'_>, part: &str) -> Result<Vec<String>> {
        self.links = package.links(part)?;
        Ok(self.blocks(xml::parse(&package.part(part)?).map_err(damaged)?.root_element()))
    }

    /// A line for each paragraph, row and note within `parent`.
    fn blocks(&mut self, parent: Node<'_, '_>) -> Vec<String> {
        let mut lines = Vec::new();
        for node in parent.children() {
            let id = || attribute(node, "id").unwrap_or_default();
            match name(node) {
                "p" => lines.extend(self.paragraph(node)),
                "oMath" => lines.push(formula::text(node)),
                "tr" if at(node, &["trPr", "del"]).is_none() => lines.push(self.row(node)),
                "tbl" => lines.extend(self.blocks(node).into_iter().chain([String::new()])),
                kind @ ("footnote" | "endnote" | "comment") => {
                    let text = self.blocks(node).join(" ");
                    let by = attribute(node, "author").map(|author| format!(" by {author}")).unwrap_or_default();
                    lines.extend((!text.is_empty()).then(|| format!("[{kind} {}{by}]: {text}", id())));
                }
                kind if kind == "tr" || LEFT_OUT.contains(&kind) => {}
                _ => lines.extend(self.blocks(node)),
            }
        }
        lines
    }

    fn row(&mut self, row: Node<'_, '_>) -> String {
        let mut cells = Vec::new();
        // A form's field wraps its cell.
        let unwrapped = row.children().filter_map(|child| match name(child) {
            "tc" => Some(child),
            _ => at(child, &["sdtContent", "tc"]),
        });
        for cell in unwrapped {
            cells.push(self.blocks(cell).join("\n"));
            let span = value(cell, &["tcPr", "gridSpan"]).and_then(|span| span.parse::<u8>().ok()).unwrap_or(1);
            cells.extend((1..span).map(|_| String::new()));
        }
        xml::table_row(&cells)
    }

    fn paragraph(&mut self, paragraph: Node<'_, '_>) -> Option<String> {
        let own = role(paragraph);
        let style =
            value(paragraph, &["pPr", "pStyle"]).and_then(|id| self.styles.get(id)).cloned().unwrap_or_default();
        let depth = own.depth.or(style.depth).unwrap_or(0);
        let is_deleted = at(paragraph, &["pPr", "rPr", "del"]).is_some();
        let list = own.list.or(style.list).filter(|_| !is_deleted);
        let label = list.and_then(|list| self.numbering.next_label(&list, depth)).map(|label| label + " ");
        let text = self.inline(paragraph);
        let text = Some(text.trim()).filter(|text| !text.is_empty())?;
        let start = match own.heading.or(style.heading) {
            Some(level) => "#".repeat(level.min(6)) + " ",
            None if label.is_some() => "  ".repeat(depth),
            None => String::new(),
        };
        Some([&start, &label.unwrap_or_default(), text].concat())
    }

    fn inline(&mut self, parent: Node<'_, '_>) -> String {
        let mut text = String::new();
        for node in parent.children() {
            match name(node) {
                "t" => text += node.text().unwrap_or_default(),
                "tab" | "ptab" => text.push('\t'),
                "br" | "cr" => text.push('\n'),
                "noBreakHyphen" => text.push('-'),
                "footnoteReference" | "endnoteReference" | "commentReference" => {
                    let kind = name(node).trim_end_matches("Reference");
                    text += &format!("[{kind} {}]", attribute(node, "id").unwrap_or_default());
                }
                "hyperlink" => {
                    let words = self.inline(node);
                    text += &match xml::link_id(node).and_then(|id| self.links.with_id(id)) {
                        Some(url) if url != words => format!("[{words}]({url})"),
                        _ => words,
                    };
                }
                "txbxContent" => text += &format!("\n{}\n", self.blocks(node).join("\n")),
                "pic" | "imagedata" => text += "[picture]",
                "chart" => text += "[chart]",
                "relIds" => text += "[diagram]",
                "oMath" => text += &formula::text(node),
                kind if LEFT_OUT.contains(&kind) => {}
                _ => text += &self.inline(node),
            }
        }
        text
    }
}
