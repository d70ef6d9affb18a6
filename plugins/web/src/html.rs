//! A page as Markdown or text. It leaves out only what is clearly a menu, since no score can tell a price from clutter.

use creel_sdk::Result;
use dom_query::{Document, NodeRef};
use url::Url;

/// Far above any real page, and low enough that a hostile one is refused quickly.
const MAX_TAGS: usize = 400_000;
const MAX_DEPTH: usize = 512;
/// Spans can claim any number of cells.
const MAX_COLUMNS: usize = 100;

const UNSEEN: &str = "script, style, template, svg, iframe, canvas, object";
/// Blocks that the converter would run together with what follows them.
const PLAIN_BLOCKS: &str = "address, aside, caption, center, dd, details, dt, fieldset, figcaption, figure, footer, form, \
                            header, legend, main, nav, summary";
const MENUS: &str = "nav, aside, header, footer, [role=navigation], [role=banner], [role=contentinfo], [role=menu]";
/// Words in a class or id.
const MENU_WORDS: [&str; 14] = [
    "advert",
    "breadcrumb",
    "breadcrumbs",
    "cookie",
    "footer",
    "menu",
    "nav",
    "navbar",
    "navbox",
    "navigation",
    "related",
    "share",
    "sidebar",
    "social",
];

pub struct Page {
    document: Document,
    /// What its links are relative to.
    pub base: Url,
}

impl Page {
    pub fn parse(html: &str, url: &Url) -> Result<Self> {
        if html.bytes().filter(|byte| *byte == b'<').count() > MAX_TAGS {
            return Err(format!("{url} has over {MAX_TAGS} tags, the limit").into());
        }
        let document = Document::from(html);
        if document.root().descendants_it().any(|node| node.ancestors_it(None).nth(MAX_DEPTH).is_some()) {
            return Err(format!("{url} nests over {MAX_DEPTH} deep, the limit").into());
        }
        let stated = document.select("base[href]").attr("href").and_then(|href| url.join(&href).ok());
        document.select(UNSEEN).remove();
        Ok(Self { document, base: stated.unwrap_or_else(|| url.clone()) })
    }

    /// What its `<meta http-equiv="refresh">` says, and whether that is only for browsers without JavaScript.
    pub fn refresh(&self) -> Option<(String, bool)> {
        let found = self.document.select("meta[http-equiv=refresh i]");
        let meta = found.nodes().first()?;
        Some((meta.attr("content")?.into(), meta.ancestors_it(None).any(|outer| outer.has_name("noscript"))))
    }

    pub fn title(&self) -> String {
        Vec::from_iter(self.document.select_single("title").text().split_whitespace()).join(" ")
    }

    /// How many characters it shows.
    pub fn length(&self) -> usize {
        self.document.body().map_or(0, |body| body.normalized_char_count())
    }

    /// Returns whether there were any. A page that is nothing else keeps them.
    pub fn remove_menus(&self) -> bool {
        let Some(body) = self.document.body() else { return false };
        let matcher = dom_query::Matcher::new(MENUS).ok();
        let (mut menus, mut pending) = (Vec::new(), body.element_children());
        while let Some(node) = pending.pop() {
            let is_named_so = matcher.as_ref().is_some_and(|matcher| node.is_match(matcher)) || has_menu_word(&node);
            if is_named_so && is_mostly_links(&node) {
                menus.push(node);
            } else {
                pending.extend(node.element_children());
            }
        }
        let visible = |node: &NodeRef<'_>| node.text().split_whitespace().map(str::len).sum::<usize>();
        if menus.iter().map(visible).sum::<usize>() == visible(&body) {
            return false;
        }
        menus.iter().for_each(NodeRef::remove_from_parent);
        !menus.is_empty()
    }

    pub fn text(&self) -> String {
        self.separate_blocks();
        self.document.body().map(|body| body.formatted_text().trim().into()).unwrap_or_default()
    }

    pub fn markdown(&self) -> String {
        self.document.select("table").nodes().iter().for_each(square_table);
        self.separate_blocks();
        for link in self.document.select("a[href]").nodes() {
            self.make_absolute(link, "href");
        }
        for picture in self.document.select("img").nodes() {
            picture.remove_attrs(&["srcset", "data-src"]);
            self.make_absolute(picture, "src");
        }
        self.document.body().map(|body| body.md(None).trim().into()).unwrap_or_default()
    }

    fn separate_blocks(&self) {
        self.document.select(PLAIN_BLOCKS).rename("div");
        // The blocks of a card that is one link, and the controls of a form, would otherwise touch.
        for node in self.document.select("a :is(div, p, li, h1, h2, h3, h4, h5, h6), option, button, label").nodes() {
            if node.prev_sibling().is_some() {
                node.insert_before(&node.tree.new_text(" "));
            }
            if node.next_sibling().is_some() {
                node.insert_after(&node.tree.new_text(" "));
            }
        }
    }

    /// Drops an address that cannot be fetched, such as a picture's own data.
    fn make_absolute(&self, node: &NodeRef<'_>, attribute: &str) {
        let target = node
            .attr(attribute)
            .filter(|target| !target.starts_with('#'))
            .and_then(|target| self.base.join(&target).ok());
        match target.filter(|url| matches!(url.scheme(), "http" | "https" | "mailto" | "tel")) {
            Some(url) => node.set_attr(attribute, url.as_str()),
            None => node.remove_attr(attribute),
        }
    }
}

fn has_menu_word(node: &NodeRef<'_>) -> bool {
    let names = [node.class(), node.id_attr()];
    let mut words = names.iter().flatten().flat_map(|name| name.split(|sign: char| !sign.is_alphanumeric()));
    words.any(|word| MENU_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)))
}

/// What holds the page's subject or a price is never a menu.
fn is_mostly_links(node: &NodeRef<'_>) -> bool {
    let (mut linked, text) = (0, node.text());
    for inner in node.descendants_it() {
        match inner.node_name().as_deref() {
            Some("a") => linked += inner.normalized_char_count(),
            Some("main" | "article" | "h1") => return false,
            _ => {}
        }
    }
    let has_price =
        text.contains(['$', '€', '£', '¥', '￥', '₹', '₩', '元']) && text.contains(|sign: char| sign.is_ascii_digit());
    !has_price && 2 * linked > node.normalized_char_count()
}

/// Gives each row the same number of cells, each in its column. The converter runs any other table's cells together.
fn square_table(table: &NodeRef<'_>) {
    let is_cell = |node: &NodeRef<'_>| node.has_name("td") || node.has_name("th");
    let sections = table.element_children();
    let rows: Vec<NodeRef<'_>> =
        sections.iter().flat_map(NodeRef::element_children).filter(|row| row.has_name("tr")).collect();
    if let Some(caption) = sections.iter().find(|section| section.has_name("caption")) {
        table.insert_before(caption);
    }
    if table.descendants_it().any(|inner| inner.has_name("table")) {
        // A table around a table only lays the page out.
        rows.iter().flat_map(NodeRef::element_children).for_each(|cell| cell.rename("div"));
        return table.rename("div");
    }
    // For each column, the rows that a cell from above still covers.
    let mut covered = [0usize; MAX_COLUMNS];
    let mut widths = Vec::new();
    for row in &rows {
        let mut column = 0;
        for cell in row.element_children().into_iter().filter(is_cell) {
            let filler = || table.tree.new_element(if cell.has_name("th") { "th" } else { "td" });
            while covered.get(column).is_some_and(|rows| *rows > 0) {
                cell.insert_before(&filler());
                column += 1;
            }
            let span = |name| cell.attr(name).and_then(|span| span.trim().parse::<usize>().ok()).unwrap_or(1).max(1);
            let width = span("colspan").min(MAX_COLUMNS.saturating_sub(column)).max(1);
            (1..width).for_each(|_| cell.insert_after(&filler()));
            covered.iter_mut().skip(column).take(width).for_each(|rows| *rows = span("rowspan"));
            column += width;
        }
        covered.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
        widths.push(column);
    }
    let widest = widths.iter().copied().max().unwrap_or(0);
    for (row, width) in rows.iter().zip(widths) {
        let name = if row.element_children().iter().all(|cell| cell.has_name("th")) { "th" } else { "td" };
        (width..widest).for_each(|_| row.append_child(&table.tree.new_element(name)));
    }
}
