//! The ZIP archive of an Office file, and the links between its parts.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{Cursor, Read};

use creel_sdk::{Error, Result};
use zip::ZipArchive;
use zip::result::ZipError;

use super::xml;

/// A part is parsed whole, into a tree of several times its size. A book of 2,000 pages stays below this.
const MAX_PART_BYTES: u64 = 40 << 20;

pub struct Package<'a>(ZipArchive<Cursor<&'a [u8]>>);

/// What one part links to, by id.
#[derive(Default)]
pub struct Links(BTreeMap<String, Link>);

struct Link {
    /// The last word of its type.
    kind: String,
    /// The name of a part, or a URL.
    target: String,
}

pub fn damaged(cause: impl Display) -> Error {
    format!("this file is damaged: {cause}").into()
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        ZipArchive::new(Cursor::new(bytes)).map(Self).map_err(damaged)
    }

    pub fn part(&mut self, name: &str) -> Result<String> {
        let part = self.0.by_name(name).map_err(|error| match error {
            ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => {
                "this file is encrypted, and needs a password; save a copy without one".into()
            }
            error => damaged(format_args!("{name}: {error}")),
        })?;
        let stated = part.size();
        if stated > MAX_PART_BYTES {
            return Err(format!("its part {name} unpacks to over {} MiB, the limit", MAX_PART_BYTES >> 20).into());
        }
        let mut text = String::with_capacity(stated as usize);
        part.take(stated + 1).read_to_string(&mut text).map_err(|error| damaged(format_args!("{name}: {error}")))?;
        if text.len() as u64 > stated {
            return Err(damaged(format_args!("{name} is longer than it says")));
        }
        Ok(text)
    }

    /// The links of the part `name`, or for `""` those of the package.
    pub fn links(&mut self, name: &str) -> Result<Links> {
        let (folder, file) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
        let list = format!("{folder}_rels/{file}.rels");
        if self.0.index_for_name(&list).is_none() {
            return Ok(Links::default());
        }
        let text = self.part(&list)?;
        let tree = xml::parse(&text).map_err(damaged)?;
        let links = tree.root_element().children().filter_map(|link| {
            let target = link.attribute("Target")?;
            let is_url = link.attribute("TargetMode") == Some("External");
            let target = if is_url { target.into() } else { join(folder, target) };
            let kind = link.attribute("Type")?.rsplit('/').next()?.into();
            Some((link.attribute("Id")?.into(), Link { kind, target }))
        });
        Ok(Links(links.collect()))
    }
}

impl Links {
    pub fn all_of_kind(&self, kind: &'static str) -> impl Iterator<Item = &str> {
        self.0.values().filter(move |link| link.kind == kind).map(|link| link.target.as_str())
    }

    pub fn of_kind(&self, kind: &'static str) -> Option<&str> {
        self.all_of_kind(kind).next()
    }

    pub fn with_id(&self, id: &str) -> Option<&str> {
        self.0.get(id).map(|link| link.target.as_str())
    }
}

fn join(folder: &str, target: &str) -> String {
    let folder = if target.starts_with('/') { "" } else { folder };
    let mut names = Vec::new();
    for name in folder.split('/').chain(target.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names.join("/")
}
