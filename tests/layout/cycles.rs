//! Finds the cycles among a crate's files.

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

use crate::parse::{self, ReadFile};
use crate::resolve::{self, Graph};

/// The shortest cycle through each file that is in one, with a line for each edge.
pub fn find(root: &str, read: ReadFile<'_>) -> Vec<String> {
    let modules = parse::modules(root, read);
    let graph = resolve::graph(&modules);
    let mut reported = BTreeSet::new();
    let mut cycles = Vec::new();
    for start in graph.keys() {
        let Some(files) = shortest_cycle(&graph, start) else { continue };
        if !reported.insert(BTreeSet::from_iter(files.clone())) {
            continue;
        }
        let mut text = String::new();
        for edge in files.windows(2) {
            let (from, to) = (edge[0], edge[1]);
            text += &format!("  {} uses {} of {}\n", from.display(), graph[from][to], to.display());
        }
        cycles.push(text);
    }
    cycles
}

/// The files on the way from `start` back to it, with `start` at both ends.
fn shortest_cycle<'a>(graph: &Graph<'a>, start: &'a Path) -> Option<Vec<&'a Path>> {
    let mut visited = BTreeSet::new();
    let mut routes = VecDeque::from([vec![start]]);
    while let Some(route) = routes.pop_front() {
        for &next in graph[route.last()?].keys() {
            let longer = [route.as_slice(), &[next]].concat();
            if next == start {
                return Some(longer);
            }
            if visited.insert(next) {
                routes.push_back(longer);
            }
        }
    }
    None
}

mod tests {
    use super::*;

    fn cycles(files: &[(&str, &str)]) -> String {
        let read = |path: &Path| files.iter().find(|(name, _)| path == *name).map(|(_, text)| text.to_string());
        find("lib.rs", &read).concat()
    }

    /// The cycles of a crate in which `a.rs` holds `code`, and `b.rs` uses `a.rs`.
    fn cycles_with(code: &str) -> String {
        let root = "mod a; mod b; pub use b::{B as Renamed, helper}; pub use other::External;";
        let a = format!("pub struct A; {code}");
        let b = "pub struct B(crate::a::A); pub fn helper() {} impl crate::a::A { fn added(&self) {} }";
        cycles(&[("lib.rs", root), ("a.rs", &a), ("b.rs", b)])
    }

    #[test]
    fn each_way_of_naming_an_item_makes_an_edge() {
        for (code, name) in [
            ("use crate::b::B;", "B"),
            ("use super::{b::{B as Other}};", "B"),
            ("use crate::Renamed;", "B"),
            ("fn f(_: Vec<super::b::B>) {}", "B"),
            ("use crate::b::{self}; fn f() { b::helper() }", "helper"),
            ("use crate::*; fn f() { helper() }", "helper"),
            ("pub use crate::b::B; fn f(_: B) {}", "B"),
            ("mod inner { fn f() { super::super::helper() } }", "helper"),
            ("fn f() { println!(\"{:?}\", [crate::b::helper()]) }", "helper"),
            ("fn f() { json!({ key: crate::helper() }) }", "helper"),
            ("fn f() { crate::b::made_by_a_macro() }", "made_by_a_macro"),
            ("fn f() { if let [1, ..9, ..] = crate::helper() {} }", "helper"),
            ("#[cfg(not(test))] use crate::b::B;", "B"),
            ("impl A { fn f(&self) { self.added() } }", "A::added"),
            ("impl A { fn f(&self) { dbg!(self.added()) } }", "A::added"),
            ("impl A { fn f(&self) { Self::added(self) } }", "A::added"),
        ] {
            assert_eq!(cycles_with(code), format!("  a.rs uses {name} of b.rs\n  b.rs uses A of a.rs\n"), "{code}");
        }
    }

    #[test]
    fn reexports_tests_and_namesakes_make_no_edge() {
        for code in [
            "pub use crate::b::B;",
            "pub(crate) use crate::b::*;",
            "use crate::External;",
            "#[cfg(test)] mod tests { use crate::b::B; }",
            "#[cfg(test)] mod tests;",
            "impl A { #[cfg(test)] fn f(&self) { self.added() } }",
            "fn f() { #[cfg(test)] crate::helper(); }",
            "struct Other; impl Other { fn f(&self) { self.added() } }",
            "use crate::*; fn f(helper: u8) -> u8 { helper }",
            "use crate::*; fn f() { dbg!(value.helper(), Other { helper: 1 }, other::helper()) }",
        ] {
            assert_eq!(cycles_with(code), "", "{code}");
        }
    }

    #[test]
    fn a_parent_and_its_child_can_form_a_cycle() {
        for call in ["child::run()", "self::child::run()"] {
            let parent = format!("mod child; struct Shared; fn f() {{ {call} }}");
            let files = [("lib.rs", "mod a;"), ("a/mod.rs", &parent), ("a/child.rs", "use super::Shared; fn run() {}")];
            assert_eq!(cycles(&files), "  a/child.rs uses Shared of a/mod.rs\n  a/mod.rs uses run of a/child.rs\n");
        }
    }

    #[test]
    fn a_diamond_is_accepted_until_its_bottom_uses_its_top() {
        let diamond = |bottom| {
            cycles(&[
                ("lib.rs", "mod left; mod right; mod bottom; struct Top(left::Left, right::Right);"),
                ("left.rs", "struct Left(crate::bottom::Bottom);"),
                ("right.rs", "struct Right(crate::bottom::Bottom);"),
                ("bottom.rs", bottom),
            ])
        };
        assert_eq!(diamond("struct Bottom;"), "");
        let through_left =
            "  bottom.rs uses Top of lib.rs\n  lib.rs uses Left of left.rs\n  left.rs uses Bottom of bottom.rs\n";
        assert!(diamond("struct Bottom(crate::Top);").starts_with(through_left));
    }
}
