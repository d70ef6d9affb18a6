//! Reads the arguments of `find`.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::ops::Range;
use std::rc::Rc;

use bstr::ByteSlice;
use jiff::Timestamp;

use crate::commands::files::facts::Facts;
use crate::commands::flags;
use crate::interpreter::shell::Shell;
use crate::system::error::{Bytes, Result, utf8};
use crate::system::files::modified;
use crate::text::dates;
use crate::text::escapes::{Dialect, decode};
use crate::text::glob::Glob;
use crate::text::regex::{Regex, Style, Syntax, translate};
use crate::text::units::number;

pub const FLAGS: &str = "!L a|and o|or not depth maxdepth= mindepth= regextype= name= iname= path|wholename= ipath= regex= \
    iregex= type= empty size= mtime= mmin= newer= newermt= true false print print0 printf= delete exec= prune quit";
const MAX_NESTING: usize = 100;

pub enum Expression {
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Test(Test),
    /// `-exec … ;`.
    Run(Vec<Bytes>),
    /// `-exec … +`.
    Gather(Rc<Batch>),
}

pub struct Batch {
    pub words: Vec<Bytes>,
    pub names: RefCell<Vec<Bytes>>,
}

pub enum Test {
    Always(bool),
    Name(Glob),
    Path(Glob),
    Regex(Box<Regex>),
    Kind(Bytes),
    Empty,
    Size {
        order: Ordering,
        count: u64,
        unit: u64,
    },
    /// In seconds.
    Age(Range<f64>),
    Newer(Timestamp),
    Print(u8),
    Format(Bytes),
    Delete,
    Prune,
    Quit,
}

pub struct Search {
    pub tops: Vec<String>,
    pub expression: Expression,
    pub follows_links: bool,
    pub has_contents_first: bool,
    /// The least and the most.
    pub depths: (usize, usize),
    pub batches: Vec<Rc<Batch>>,
}

struct Parser<'a> {
    shell: &'a Shell,
    rest: &'a [Bytes],
    search: Search,
    has_action: bool,
    /// `None` is Emacs's.
    syntax: Option<Syntax>,
}

impl Search {
    pub fn parse(shell: &Shell, words: &[Bytes]) -> Result<Self> {
        let follows_links = words.first().is_some_and(|first| first == b"-L");
        let words = &words[usize::from(follows_links)..];
        let (tops, rest) =
            words.split_at(words.iter().take_while(|word| !matches!(word[..], [b'-', ..] | [b'(' | b'!'])).count());
        let mut tops = tops.iter().map(|top| utf8(top).map(String::from)).collect::<Result<Vec<_>>>()?;
        tops.extend(tops.is_empty().then(|| ".".into()));
        let expression = Expression::All(Vec::new());
        let search = Self {
            tops,
            expression,
            follows_links,
            has_contents_first: false,
            depths: (0, usize::MAX),
            batches: Vec::new(),
        };
        let mut parser = Parser { shell, rest, search, has_action: false, syntax: None };
        let mut all = if rest.is_empty() { Vec::new() } else { vec![parser.any(0)?] };
        if !parser.rest.is_empty() {
            return Err("there is a `)` too many".into());
        }
        all.extend((!parser.has_action).then_some(Expression::Test(Test::Print(b'\n'))));
        Ok(Self { expression: Expression::All(all), ..parser.search })
    }
}

impl<'a> Parser<'a> {
    fn is_at(&self, words: &[&str]) -> bool {
        self.rest.first().is_some_and(|first| words.iter().any(|word| word.as_bytes() == first))
    }

    fn eat(&mut self, words: &[&str]) -> bool {
        self.is_at(words) && self.rest.split_off_first().is_some()
    }

    fn word(&mut self) -> Result<&'a [u8]> {
        Ok(self.rest.split_off_first().ok_or("an argument is missing at the end")?)
    }

    fn any(&mut self, depth: usize) -> Result<Expression> {
        let mut alternatives = Vec::new();
        while alternatives.is_empty() || self.eat(&["-o", "-or"]) {
            let mut all = vec![self.term(depth)?];
            while self.eat(&["-a", "-and"]) || !(self.rest.is_empty() || self.is_at(&["-o", "-or", ")"])) {
                all.push(self.term(depth)?);
            }
            alternatives.push(Expression::All(all));
        }
        Ok(Expression::Any(alternatives))
    }

    fn term(&mut self, depth: usize) -> Result<Expression> {
        if depth > MAX_NESTING {
            return Err(format!("the expression nests deeper than the limit of {MAX_NESTING}").into());
        } else if self.eat(&["!", "-not"]) {
            return Ok(Expression::Not(Box::new(self.term(depth + 1)?)));
        } else if self.eat(&["("]) {
            let inner = self.any(depth + 1)?;
            return if self.eat(&[")"]) { Ok(inner) } else { Err("a `)` is missing".into()) };
        }
        let word = utf8(self.word()?)?;
        let name =
            word.strip_prefix('-').filter(|name| flags::listed(FLAGS).any(|flag| flag.names().any(|own| own == *name)));
        let name =
            name.ok_or(format!("unknown flag {word}; `find --help` lists those that the built-in find takes"))?;
        self.has_action |= matches!(name, "print" | "print0" | "printf" | "delete" | "exec");
        self.search.has_contents_first |= matches!(name, "depth" | "delete");
        match name {
            "exec" => return self.exec(),
            "maxdepth" => self.search.depths.1 = number(self.word()?)?,
            "mindepth" => self.search.depths.0 = number(self.word()?)?,
            "regextype" => match self.word()? {
                b"posix-extended" | b"egrep" | b"posix-egrep" => self.syntax = Some(Syntax::Extended),
                b"posix-basic" | b"grep" | b"sed" => self.syntax = Some(Syntax::Basic),
                _ => return Err("-regextype takes posix-extended or posix-basic".into()),
            },
            "depth" | "true" => {}
            "prune" if self.rest.contains(&b"-delete".into()) => {
                return Err("-prune does nothing beside -delete; use -not -path".into());
            }
            _ => return self.test(name).map(Expression::Test),
        }
        Ok(Expression::Test(Test::Always(true)))
    }

    fn exec(&mut self) -> Result<Expression> {
        let mut words = Vec::<Bytes>::new();
        loop {
            match self.word()? {
                b";" if !words.is_empty() => return Ok(Expression::Run(words)),
                b"+" if words.len() > 1 && words.pop_if(|last| last == b"{}").is_some() => break,
                word => words.push(word.into()),
            }
        }
        let batch = Rc::new(Batch { words, names: RefCell::default() });
        self.search.batches.push(batch.clone());
        Ok(Expression::Gather(batch))
    }

    /// Splits off the sign of `+3` or `-3`.
    fn comparison(&mut self) -> Result<(Ordering, &'a [u8])> {
        Ok(match self.word()? {
            [b'+', rest @ ..] => (Ordering::Greater, rest),
            [b'-', rest @ ..] => (Ordering::Less, rest),
            all => (Ordering::Equal, all),
        })
    }

    fn test(&mut self, name: &str) -> Result<Test> {
        let ignores_case = name.starts_with('i');
        Ok(match name {
            "name" | "iname" => Test::Name(Glob::new(self.word()?, ignores_case)),
            "path" | "wholename" | "ipath" => Test::Path(Glob::new(self.word()?, ignores_case)),
            "regex" | "iregex" => {
                let style = Style { ignores_case, ..Style::of(self.syntax.unwrap_or(Syntax::Emacs)) };
                Test::Regex(Box::new(Regex::translated(&format!("^(?:{})$", translate(self.word()?, style)?), style)?))
            }
            "type" => Test::Kind(
                Some(self.word()?)
                    .filter(|text| text.find_not_byteset(b"fdlpsbc,").is_none())
                    .ok_or("-type takes f, d or l")?
                    .into(),
            ),
            "size" => {
                let (order, text) = self.comparison()?;
                let unit = text.last().and_then(|unit| b"ckMG".find_byte(*unit));
                let count = number(&text[..text.len() - unit.iter().len()])?;
                Test::Size { order, count, unit: unit.map_or(512, |power| 1 << (10 * power)) }
            }
            "mtime" | "mmin" => {
                let (order, text) = self.comparison()?;
                // Days are rounded down, and minutes up.
                let (count, unit, shift) =
                    if name == "mmin" { (number::<f64>(text)?, 60.0, 0.0) } else { (number(text)?, 86_400.0, 1.0) };
                Test::Age(match order {
                    Ordering::Less => f64::MIN..count * unit,
                    Ordering::Equal => (count + shift - 1.0) * unit..(count + shift) * unit,
                    Ordering::Greater => (count + shift) * unit..f64::MAX,
                })
            }
            "newer" => Test::Newer(modified(&Facts::of(self.shell, utf8(self.word()?)?, false)?.found)),
            "newermt" => Test::Newer(
                dates::parse(self.word()?, dates::zone(self.shell.variables.exported_text("TZ"))?)?.timestamp(),
            ),
            "empty" => Test::Empty,
            "false" => Test::Always(false),
            "print" => Test::Print(b'\n'),
            "print0" => Test::Print(0),
            "printf" => Test::Format(decode(self.word()?, Dialect::C).0),
            "delete" => Test::Delete,
            "prune" => Test::Prune,
            "quit" => Test::Quit,
            _ => return Err(format!("-{name} is out of place").into()),
        })
    }
}
