//! Reads a crate's source into what each module defines, imports and mentions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Group, Literal, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, UseTree, Visibility};

/// The names of a path, such as `["crate", "config", "Config"]`.
pub type Segments = Vec<String>;
/// A crate's modules, by their path from its root.
pub type Modules = BTreeMap<Segments, Module>;
/// Returns the text of a file, given its path inside `src/`.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// The names of the items that it defines.
    pub items: BTreeSet<String>,
    /// The path behind each name that a `use` brings in.
    pub imports: BTreeMap<String, Segments>,
    /// The paths before each `::*`.
    pub globs: Vec<Segments>,
    /// The functions and constants that its `impl` blocks add to types.
    pub members: Vec<Member>,
    /// Every path in its code. `Self` and the `self` of a method call are replaced by the type's path.
    pub mentions: BTreeSet<Segments>,
}

pub struct Member {
    pub type_path: Segments,
    pub name: String,
}

pub fn modules(root: &str, read: ReadFile<'_>) -> Modules {
    let mut parser = CrateParser {
        read,
        modules: Modules::new(),
        current: Segments::new(),
        self_type: Segments::new(),
        variables: BTreeSet::new(),
    };
    parser.read_file(root.into());
    parser.modules
}

struct CrateParser<'a> {
    read: ReadFile<'a>,
    modules: Modules,
    /// The module being read.
    current: Segments,
    /// The type of the `impl` block being read.
    self_type: Segments,
    /// The variables of the function being read, which hide items of the same name.
    variables: BTreeSet<String>,
}

impl CrateParser<'_> {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.current.clone()).or_default()
    }

    fn read_file(&mut self, file: PathBuf) {
        let text = (self.read)(&file).unwrap_or_else(|| panic!("cannot read {}", file.display()));
        let syntax = text.parse().map_err(syn::Error::from).and_then(|tokens| syn::parse2(close_ranges(tokens)));
        let syntax = syntax.unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        self.module().file = file;
        self.visit_file(&syntax);
    }

    fn mention(&mut self, mut path: Segments) {
        match path.as_slice() {
            [name] if self.variables.contains(name) => return,
            [first, rest @ ..] if first == "Self" => path = [&self.self_type, rest].concat(),
            _ => {}
        }
        self.module().mentions.insert(path);
    }

    fn read_use(&mut self, tree: &UseTree, mut path: Segments, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.read_use(&step.tree, path, is_reexport);
            }
            UseTree::Group(group) => {
                for item in &group.items {
                    self.read_use(item, path.clone(), is_reexport);
                }
                return;
            }
            UseTree::Glob(_) => return self.module().globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        if !is_reexport {
            self.module().mentions.insert(path.clone());
        }
        let local_name = alias.unwrap_or_else(|| path.last().unwrap().clone());
        self.module().imports.insert(local_name, path);
    }

    /// Finds paths and `self.method(..)` among a macro's arguments, which have no fixed grammar.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let mut words = Vec::new();
        for token in tokens {
            if let TokenTree::Group(group) = token {
                self.read_tokens(group.stream());
                words.push("()".to_string());
            } else {
                words.push(token.to_string());
            }
        }
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let is_name = |word: &str| word.starts_with(|c: char| c.is_alphabetic() || c == '_');
        for start in 0..words.len() {
            match (&words[..start], &words[start..]) {
                (_, ["self", ".", method, "()", ..]) => self.mention(vec!["Self".into(), method.to_string()]),
                // The middle of a path, or a field or a method of something else.
                ([.., ":", ":"], [name, ..]) if *name != "crate" => {}
                ([.., before, "."], _) if *before != "." => {}
                // A field's name.
                (_, [_, ":", next, ..]) if *next != ":" => {}
                (_, [first, rest @ ..]) if is_name(first) => {
                    let steps = rest.chunks(3).take_while(|step| matches!(step, [":", ":", name] if is_name(name)));
                    let mut path = vec![first.to_string()];
                    path.extend(steps.map(|step| step[2].to_string()));
                    self.mention(path);
                }
                _ => {}
            }
        }
    }
}

impl Visit<'_> for CrateParser<'_> {
    fn visit_item(&mut self, item: &Item) {
        if is_test_only(item) {
            return;
        }
        if let Some(name) = defined_name(item) {
            self.module().items.insert(name.to_string());
        }
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let parent_file = self.module().file.clone();
        self.current.push(item.ident.to_string());
        if item.content.is_some() {
            self.module().file = parent_file;
            visit::visit_item_mod(self, item);
        } else {
            let folder = PathBuf::from_iter(&self.current);
            let flat = folder.with_extension("rs");
            self.read_file(if (self.read)(&flat).is_some() { flat } else { folder.join("mod.rs") });
        }
        self.current.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_reexport = !matches!(item.vis, Visibility::Inherited);
        self.read_use(&item.tree, Segments::new(), is_reexport);
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        let self_type = match &*item.self_ty {
            syn::Type::Path(named) => segments(&named.path),
            _ => Segments::new(),
        };
        let outer = std::mem::replace(&mut self.self_type, self_type);
        visit::visit_item_impl(self, item);
        self.self_type = outer;
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if is_test_only(item) {
            return;
        }
        let name = match item {
            ImplItem::Fn(function) => Some(&function.sig.ident),
            ImplItem::Const(constant) => Some(&constant.ident),
            _ => None,
        };
        // Derives add `from` too, so a call of it does not tell which file is meant.
        if let Some(name) = name.filter(|name| *name != "from") {
            let member = Member { type_path: self.self_type.clone(), name: name.to_string() };
            self.module().members.push(member);
        }
        visit::visit_impl_item(self, item);
    }

    fn visit_stmt(&mut self, statement: &syn::Stmt) {
        if !is_test_only(statement) {
            visit::visit_stmt(self, statement);
        }
    }

    fn visit_signature(&mut self, signature: &syn::Signature) {
        self.variables.clear();
        visit::visit_signature(self, signature);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.variables.insert(pattern.ident.to_string());
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(segments(path));
        visit::visit_path(self, path);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if matches!(&*call.receiver, syn::Expr::Path(receiver) if receiver.path.is_ident("self")) {
            self.mention(vec!["Self".into(), call.method.to_string()]);
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.read_tokens(tokens.clone());
    }
}

/// Turns `, ..9` into `, 0..9`. In a slice pattern the compiler accepts the first, and `syn` only the second.
fn close_ranges(tokens: TokenStream) -> TokenStream {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is = |token: &TokenTree, wanted: char| matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted);
    let mut closed: Vec<TokenTree> = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let starts_element = index == 0 || is(&tokens[index - 1], ',');
        if starts_element && matches!(&tokens[index..], [a, b, TokenTree::Literal(_), ..] if is(a, '.') && is(b, '.')) {
            closed.push(Literal::u8_unsuffixed(0).into());
        }
        closed.push(match token {
            TokenTree::Group(group) => Group::new(group.delimiter(), close_ranges(group.stream())).into(),
            other => other.clone(),
        });
    }
    closed.into_iter().collect()
}

fn segments(path: &syn::Path) -> Segments {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn defined_name(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

/// Whether `#[cfg(test)]` stands before `node`.
fn is_test_only(node: &impl ToTokens) -> bool {
    let tokens = node.to_token_stream();
    if !matches!(tokens.clone().into_iter().next(), Some(TokenTree::Punct(_))) {
        return false;
    }
    let leading_attributes = |input: ParseStream<'_>| {
        let attributes = Attribute::parse_outer(input)?;
        input.parse::<TokenStream>()?;
        Ok(attributes)
    };
    let attributes = leading_attributes.parse2(tokens).unwrap();
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|name| name == "test")
    })
}
