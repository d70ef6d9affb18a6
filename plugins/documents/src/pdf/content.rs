//! Follows the instructions that draw a page, as far as they place text.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use creel_sdk::Result;
use hayro_syntax::content::UntypedIter;
use hayro_syntax::object::{self, Dict, Name, Object, ObjectIdentifier, Stream};
use hayro_syntax::page::{Page, Resources};

use super::font::Font;
use super::layout::{Layout, Place};
use super::matrix::Matrix;
use super::streams::{text_string, unpack};

/// Forms can draw each other, so a small file can ask for any amount of work.
const MAX_FORM_DEPTH: usize = 32;
const MAX_FORMS: usize = 100_000;
const MAX_GLYPHS: usize = 1_000_000;

/// A document's fonts, by the bytes of their dictionaries.
pub type Fonts = HashMap<Vec<u8>, Rc<Font>>;

#[derive(Default)]
pub struct Drawn {
    pub layout: Layout,
    pub has_picture: bool,
    pub has_unknown_glyphs: bool,
    pub is_damaged: bool,
}

/// What the instruction `q` saves.
#[derive(Clone)]
struct State {
    to_page: Matrix,
    font: Option<Rc<Font>>,
    size: f64,
    character_spacing: f64,
    word_spacing: f64,
    stretch: f64,
    leading: f64,
}

/// Marked content that states its own text, as a ligature or a shaped word does.
struct StatedText {
    depth: usize,
    /// Its first glyph takes it.
    text: Option<String>,
}

struct Painter<'a> {
    fonts: &'a mut Fonts,
    drawn: Drawn,
    state: State,
    /// Where the next glyph goes, and where its line began.
    position: Matrix,
    line: Matrix,
    marked_depth: usize,
    stated_text: Option<StatedText>,
    glyphs: usize,
    forms: usize,
    /// A chart draws the same marker thousands of times.
    forms_without_text: HashSet<ObjectIdentifier>,
}

/// An error reads on from "page 3".
pub fn draw(page: &Page<'_>, fonts: &mut Fonts) -> Result<Drawn> {
    let mut painter = Painter::new(fonts);
    let streams: Vec<Option<Stream<'_>>> = match page.raw().get("Contents") {
        Some(Object::Array(parts)) => {
            let mut streams = Vec::from_iter(parts.filter_iter().map(Some));
            streams.resize(parts.raw_iter().count(), None);
            streams
        }
        Some(Object::Stream(stream)) => vec![Some(stream)],
        _ if page.raw().get_ref("Contents").is_some() => vec![None],
        _ => Vec::new(),
    };
    // An instruction may begin in one stream and end in the next.
    let mut content = Vec::new();
    for stream in streams {
        let unpacked = stream.as_ref().map(unpack).transpose()?;
        painter.drawn.is_damaged |= unpacked.as_ref().is_none_or(|unpacked| unpacked.is_damaged);
        content.extend_from_slice(&unpacked.map(|unpacked| unpacked.bytes).unwrap_or_default());
        content.push(b' ');
    }
    painter.run(&content, page.resources(), 0)?;
    Ok(painter.drawn)
}

impl<'a> Painter<'a> {
    fn new(fonts: &'a mut Fonts) -> Self {
        let state = State {
            to_page: Matrix::IDENTITY,
            font: None,
            size: 1.0,
            character_spacing: 0.0,
            word_spacing: 0.0,
            stretch: 1.0,
            leading: 0.0,
        };
        Self {
            fonts,
            drawn: Drawn::default(),
            state,
            position: Matrix::IDENTITY,
            line: Matrix::IDENTITY,
            marked_depth: 0,
            stated_text: None,
            glyphs: 0,
            forms: 0,
            forms_without_text: HashSet::new(),
        }
    }

    fn run(&mut self, content: &[u8], resources: &Resources<'_>, depth: usize) -> Result<()> {
        let mut instructions = UntypedIter::new(content);
        let (mut saved, mut numbers, mut fonts) = (Vec::new(), Vec::new(), HashMap::new());
        while let Some(instruction) = instructions.next() {
            numbers.clear();
            numbers.extend(instruction.operands().filter_map(number));
            let (first, last) = (instruction.operands().next(), instruction.operands().last());
            match (&**instruction.operator, &numbers[..], first, last) {
                (b"q", ..) => saved.push(self.state.clone()),
                (b"Q", ..) => self.state = saved.pop().unwrap_or_else(|| self.state.clone()),
                (b"cm", &[a, b, c, d, e, f], ..) => {
                    self.state.to_page = Matrix([a, b, c, d, e, f]).then(self.state.to_page);
                }
                (b"Tf", &[size], Some(Object::Name(name)), _) => {
                    self.state.size = size;
                    self.state.font = fonts.entry(name.to_vec()).or_insert_with(|| self.font(resources, name)).clone();
                }
                (b"Tc", &[spacing], ..) => self.state.character_spacing = spacing,
                (b"Tw", &[spacing], ..) => self.state.word_spacing = spacing,
                (b"Tz", &[percent], ..) => self.state.stretch = percent / 100.0,
                (b"TL", &[leading], ..) => self.state.leading = leading,
                (b"BT", ..) => self.begin_line(Matrix::IDENTITY),
                (b"Tm", &[a, b, c, d, e, f], ..) => self.begin_line(Matrix([a, b, c, d, e, f])),
                (b"Td", &[x, y], ..) => self.begin_line(self.line.moved_to((x, y))),
                (b"TD", &[x, y], ..) => {
                    self.state.leading = -y;
                    self.begin_line(self.line.moved_to((x, y)));
                }
                (b"T*", ..) => self.next_line(),
                (b"Tj", .., Some(Object::String(string))) => self.show(string)?,
                (b"'" | b"\"", spacings, _, Some(Object::String(string))) => {
                    if let &[word, character] = spacings {
                        (self.state.word_spacing, self.state.character_spacing) = (word, character);
                    }
                    self.next_line();
                    self.show(string)?;
                }
                (b"TJ", .., Some(Object::Array(items))) => {
                    for item in items.iter::<Object<'_>>() {
                        match item {
                            Object::String(string) => self.show(&string)?,
                            item => self.advance(-number(&item).unwrap_or(0.0) / 1000.0 * self.state.size),
                        }
                    }
                }
                (b"BMC" | b"BDC", .., properties) => self.begin_marked(properties),
                (b"EMC", ..) => {
                    self.stated_text.take_if(|stated| stated.depth >= self.marked_depth);
                    self.marked_depth = self.marked_depth.saturating_sub(1);
                }
                (b"BI", ..) => self.drawn.has_picture = true,
                (b"Do", .., Some(Object::Name(name))) => match resources.get_x_object(name) {
                    Some(object) => self.draw_object(&object, resources, depth)?,
                    None => self.drawn.is_damaged = true,
                },
                _ => {}
            }
        }
        Ok(())
    }

    fn font(&mut self, resources: &Resources<'_>, name: &Name<'_>) -> Option<Rc<Font>> {
        let font = resources.get_font(name)?;
        Some(self.fonts.entry(font.data().to_vec()).or_insert_with(|| Rc::new(Font::new(&font))).clone())
    }

    fn begin_line(&mut self, line: Matrix) {
        (self.line, self.position) = (line, line);
    }

    fn next_line(&mut self) {
        self.begin_line(self.line.moved_to((0.0, -self.state.leading)));
    }

    fn begin_marked(&mut self, properties: Option<&Object<'_>>) {
        self.marked_depth += 1;
        if let (None, Some(Object::Dict(properties))) = (&self.stated_text, properties)
            && let Some(text) = properties.get::<object::String<'_>>("ActualText")
        {
            self.stated_text = Some(StatedText { depth: self.marked_depth, text: Some(text_string(&text)) });
        }
    }

    fn advance(&mut self, distance: f64) {
        let is_vertical = self.state.font.as_ref().is_some_and(|font| font.is_vertical);
        let step = if is_vertical { (0.0, distance) } else { (distance * self.state.stretch, 0.0) };
        self.position = self.position.moved_to(step);
    }

    fn show(&mut self, mut string: &[u8]) -> Result<()> {
        let Some(font) = self.state.font.clone() else {
            self.drawn.is_damaged |= !string.is_empty();
            return Ok(());
        };
        let State { size, character_spacing, word_spacing, stretch, .. } = self.state;
        let (forward, upward) =
            if font.is_vertical { ((0.0, -size), (size, 0.0)) } else { ((size * stretch, 0.0), (0.0, size)) };
        while let Some(glyph) = font.next_glyph(&mut string) {
            self.glyphs += 1;
            if self.glyphs > MAX_GLYPHS {
                return Err(format!("has over {MAX_GLYPHS} characters, the limit").into());
            }
            let to_page = self.position.then(self.state.to_page);
            let (forward, upward) = (to_page.vector(forward), to_page.vector(upward));
            // A little spacing is part of the letters. More than that is how some programs set words apart.
            let width = glyph.width + (character_spacing / size).clamp(-1.0, 0.1);
            let place = Place::new(to_page.point((0.0, 0.0)), forward, width, upward.0.hypot(upward.1) * font.em);
            match self.stated_text.as_mut().map(|stated| stated.text.take()) {
                Some(Some(text)) => self.drawn.layout.add(text, place),
                Some(None) => self.drawn.layout.widen_last(place),
                None => {
                    self.drawn.has_unknown_glyphs |= glyph.text.is_none();
                    self.drawn.layout.add(glyph.text.unwrap_or_else(|| "\u{fffd}".into()), place);
                }
            }
            let spacing = character_spacing + if glyph.is_space { word_spacing } else { 0.0 };
            self.advance(glyph.width * if font.is_vertical { -size } else { size } + spacing);
        }
        Ok(())
    }

    fn draw_object(&mut self, object: &Stream<'_>, outer_resources: &Resources<'_>, depth: usize) -> Result<()> {
        let about = object.dict();
        if about.get::<Name<'_>>("Subtype").as_deref() != Some(b"Form") {
            self.drawn.has_picture = true;
            return Ok(());
        }
        if self.forms_without_text.contains(&object.obj_id()) {
            return Ok(());
        }
        self.forms += 1;
        if depth >= MAX_FORM_DEPTH || self.forms > MAX_FORMS {
            return Err(format!("draws forms over {MAX_FORM_DEPTH} deep or over {MAX_FORMS} times, the limits").into());
        }
        let content = unpack(object)?;
        self.drawn.is_damaged |= content.is_damaged;
        let (outer_state, glyphs_before) = (self.state.clone(), self.glyphs);
        self.state.to_page = about.get("Matrix").map_or(Matrix::IDENTITY, Matrix).then(outer_state.to_page);
        match about.get::<Dict<'_>>("Resources") {
            Some(own) => self.run(&content.bytes, &Resources::new(own), depth + 1)?,
            None => self.run(&content.bytes, outer_resources, depth + 1)?,
        }
        self.state = outer_state;
        if self.glyphs == glyphs_before {
            self.forms_without_text.insert(object.obj_id());
        }
        Ok(())
    }
}

fn number(object: &Object<'_>) -> Option<f64> {
    if let Object::Number(number) = object { Some(number.as_f64()) } else { None }
}
