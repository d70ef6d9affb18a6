//! Follows each path that a file mentions to the file that defines it.

use std::collections::BTreeMap;
use std::path::Path;

use crate::parse::{Modules, Segments};

/// For each file: the files that it depends on, each with one name that makes it so.
pub type Graph<'a> = BTreeMap<&'a Path, BTreeMap<&'a Path, String>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Module(Segments),
    Item { module: Segments, name: String },
    OtherCrate,
}

pub fn graph(modules: &Modules) -> Graph<'_> {
    let mut resolver = Resolver { modules, pending: Vec::new() };

    let mut files_by_member: BTreeMap<(Target, &str), Vec<&Path>> = BTreeMap::new();
    for (scope, module) in modules {
        for member in &module.members {
            let (owner, _) = resolver.resolve(scope, &member.type_path);
            files_by_member.entry((owner, &member.name)).or_default().push(&module.file);
        }
    }

    let mut graph = Graph::new();
    for (scope, module) in modules {
        let edges = graph.entry(&module.file).or_default();
        for path in &module.mentions {
            let (target, rest) = resolver.resolve(scope, path);
            let Target::Item { module: home, name } = &target else { continue };
            edges.entry(&modules[home].file).or_insert(name.clone());
            // If several traits give a type a member of one name, only the compiler knows which is meant.
            if let Some(member) = rest.first()
                && let Some([file]) = files_by_member.get(&(target.clone(), member)).map(Vec::as_slice)
            {
                edges.entry(file).or_insert(format!("{name}::{member}"));
            }
        }
        edges.remove(module.file.as_path());
    }
    graph
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// The lookups under way. Imports may lead back to the name that they are asked for.
    pending: Vec<(Segments, String)>,
}

impl Resolver<'_> {
    /// What `path` names inside the module `scope`, and the segments that follow an item.
    fn resolve<'p>(&mut self, scope: &Segments, path: &'p [String]) -> (Target, &'p [String]) {
        let mut module = scope.clone();
        for (index, name) in path.iter().enumerate() {
            let rest = &path[index + 1..];
            match self.look_up(&module, name, !rest.is_empty()) {
                Some(Target::Module(inner)) => module = inner,
                Some(target) => return (target, rest),
                None if index == 0 => return (Target::OtherCrate, rest),
                // A macro has defined it.
                None => return (Target::Item { module, name: name.clone() }, rest),
            }
        }
        (Target::Module(module), &[])
    }

    /// A module and a function may share a name. `is_prefix` says that `::` follows, which means the module.
    fn look_up(&mut self, scope: &Segments, name: &str, is_prefix: bool) -> Option<Target> {
        let child = [scope.as_slice(), &[name.to_string()]].concat();
        let has_child = self.modules.contains_key(&child);
        match name {
            "crate" => Some(Target::Module(Segments::new())),
            "self" => Some(Target::Module(scope.clone())),
            "super" => scope.split_last().map(|(_, parent)| Target::Module(parent.to_vec())),
            _ if has_child && is_prefix => Some(Target::Module(child)),
            _ if self.modules[scope].items.contains(name) => {
                Some(Target::Item { module: scope.clone(), name: name.into() })
            }
            _ if has_child && !self.modules[scope].imports.contains_key(name) => Some(Target::Module(child)),
            _ => self.look_up_import(scope, name, is_prefix),
        }
    }

    fn look_up_import(&mut self, scope: &Segments, name: &str, is_prefix: bool) -> Option<Target> {
        let lookup = (scope.clone(), name.to_string());
        if self.pending.contains(&lookup) {
            return None;
        }
        self.pending.push(lookup);
        let module = &self.modules[scope];
        let found = match module.imports.get(name) {
            Some(path) => Some(self.resolve(scope, path).0),
            None => module.globs.iter().find_map(|glob| match self.resolve(scope, glob).0 {
                Target::Module(source) => self.look_up(&source, name, is_prefix),
                _ => None,
            }),
        };
        self.pending.pop();
        found
    }
}
