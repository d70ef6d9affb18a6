//! Looks into Office's XML. Names go without their namespaces, which differ between editions of the format.

use creel_sdk::Result;
use roxmltree::{Document, Node};

/// The readers call themselves for each level. Real files have a few dozen.
const MAX_DEPTH: usize = 200;

/// It refuses a DTD, and so any entity that expands without end.
pub fn parse(text: &str) -> Result<Document<'_>> {
    let tree = Document::parse(text)?;
    let mut open = Vec::new();
    for node in tree.descendants().filter(Node::is_element) {
        while open.last().is_some_and(|last| Some(*last) != node.parent()) {
            open.pop();
        }
        open.push(node);
        if open.len() > MAX_DEPTH {
            return Err(format!("its XML nests over {MAX_DEPTH} deep").into());
        }
    }
    Ok(tree)
}

pub fn name<'a>(node: Node<'a, '_>) -> &'a str {
    node.tag_name().name()
}

pub fn children<'a, 'i>(node: Node<'a, 'i>, wanted: &'static str) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(move |child| name(*child) == wanted)
}

pub fn descendants<'a, 'i>(node: Node<'a, 'i>, wanted: &'static str) -> impl Iterator<Item = Node<'a, 'i>> {
    node.descendants().filter(move |descendant| name(*descendant) == wanted)
}

/// The element that these names lead to, from child to child.
pub fn at<'a, 'i>(node: Node<'a, 'i>, path: &[&'static str]) -> Option<Node<'a, 'i>> {
    path.iter().try_fold(node, |node, wanted| children(node, wanted).next())
}

pub fn attribute<'a>(node: Node<'a, '_>, wanted: &str) -> Option<&'a str> {
    node.attributes().find(|attribute| attribute.name() == wanted).map(|attribute| attribute.value())
}

/// The `val` of the element at `path`, which is how most settings are written.
pub fn value<'a>(node: Node<'a, '_>, path: &[&'static str]) -> Option<&'a str> {
    attribute(at(node, path)?, "val")
}

/// The id of the link that an element follows. The element's own `id` has no namespace.
pub fn link_id<'a>(node: Node<'a, '_>) -> Option<&'a str> {
    let is_link =
        |attribute: &roxmltree::Attribute<'_, '_>| attribute.name() == "id" && attribute.namespace().is_some();
    node.attributes().find(is_link).map(|attribute| attribute.value())
}

/// A row of a table, on one line.
pub fn table_row(cells: &[String]) -> String {
    let cell = |text: &String| text.trim().replace('|', "\\|").replace('\n', "<br>");
    format!("| {} |", Vec::from_iter(cells.iter().map(cell)).join(" | "))
}
