//! An equation of a Word document, on one line. Its brackets and large operators are settings in the file, and not text.

use roxmltree::Node;

use super::xml::{at, children, name, value};

pub fn text(node: Node<'_, '_>) -> String {
    let part = |name| at(node, &[name]).map(text).unwrap_or_default();
    let each = |name| Vec::from_iter(children(node, name).map(text));
    let after = |sign: &str, inner: String| if inner.is_empty() { inner } else { format!("{sign}({inner})") };
    match name(node) {
        "t" => node.text().unwrap_or_default().into(),
        "del" => String::new(),
        "f" if value(node, &["fPr", "type"]) == Some("noBar") => format!("{}; {}", part("num"), part("den")),
        "f" => format!("({})/({})", part("num"), part("den")),
        "d" => {
            let sign = |name, usual| value(node, &["dPr", name]).unwrap_or(usual);
            [sign("begChr", "("), &each("e").join(sign("sepChr", "|")), sign("endChr", ")")].concat()
        }
        "nary" => {
            [value(node, &["naryPr", "chr"]).unwrap_or("∫"), &part("sub"), &part("sup"), " ", &part("e")].concat()
        }
        "rad" => format!("{}√({})", after("", part("deg")), part("e")),
        "acc" => part("e") + value(node, &["accPr", "chr"]).unwrap_or("\u{302}"),
        "func" => format!("{} {}", part("fName"), part("e")),
        "m" => each("mr").join("; "),
        "mr" | "eqArr" => each("e").join(", "),
        "sup" => after("^", within(node)),
        "sub" | "lim" => after("_", within(node)),
        _ => within(node),
    }
}

fn within(node: Node<'_, '_>) -> String {
    node.children().map(text).collect()
}
