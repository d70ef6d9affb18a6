// Markdown, from marked's tokens to virtual nodes. No HTML is ever parsed, and nothing is fetched.

import { Lexer } from "marked";
import { el, memo } from "../lib/dom.js";
import { block, copyButton } from "./parts.js";

/** @typedef {import("preact").ComponentChildren} Children */

/** Longer text is shown as it is, so that no reply can hold up the page. So is what nests deeper. */
const MAX_CHARS = 100_000;
const MAX_DEPTH = 32;
/** The lexer pads each row of a table to the width of its header, so a short text can make millions of cells. */
const MAX_CELLS = 50_000;
const LINK = /^(https?:\/\/|mailto:)/i;
/** Marked decodes numbered entities, and leaves named ones to a browser's HTML parser. */
const ENTITIES = new Map(
  Object.entries({
    amp: "&",
    lt: "<",
    gt: ">",
    quot: '"',
    apos: "'",
    nbsp: "\u00a0",
    copy: "©",
    mdash: "—",
    ndash: "–",
    hellip: "…",
  }),
);

/** @param {string} text */
const decoded = (text) => text.replace(/&(\w+);/g, (entity, name) => ENTITIES.get(name) ?? entity);

/**
 * No fewer than the cells of its tables. A blank line ends a table.
 * @param {string} text
 */
function mostCells(text) {
  let [cells, width] = [0, 0];
  for (const line of text.split(/\r\n?|\n/)) {
    width = /^ *$/.test(line) ? 0 : Math.max(width, line.split("|").length);
    cells += width;
  }
  return cells;
}

export const Markdown = memo((/** @type {{ text: string }} */ { text }) => {
  try {
    if (text.length <= MAX_CHARS && mostCells(text) <= MAX_CELLS) {
      return el("div.markdown", nodes(Lexer.lex(text, { gfm: true, breaks: true }), 0));
    }
  } catch {
    // The lexer runs out of stack on thousands of nested quotes.
  }
  return el("div.markdown", el("p.verbatim", text));
});

/**
 * @param {import("marked").Token[]} tokens
 * @param {number} depth
 * @returns {Children}
 */
function nodes(tokens, depth) {
  return tokens.map((token) =>
    depth > MAX_DEPTH ? token.raw : node(/** @type {import("marked").MarkedToken} */ (token), depth + 1),
  );
}

/**
 * @param {import("marked").MarkedToken} token
 * @param {number} depth
 * @returns {Children}
 */
function node(token, depth) {
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "text":
      return token.tokens ? nodes(token.tokens, depth) : token.escaped ? token.raw : decoded(token.text);
    case "escape":
      return token.text;
    case "paragraph":
      return el("p", nodes(token.tokens, depth));
    case "heading":
      // The page's own headings come first.
      return el(`h${Math.min(6, token.depth + 1)}`, nodes(token.tokens, depth));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return el(token.type, nodes(token.tokens, depth));
    case "br":
    case "hr":
      return el(token.type);
    case "codespan":
      return el("code", token.text);
    case "code":
      return el("div.code", el("div.code-head", el("span", token.lang), copyButton(token.text)), block(token.text));
    case "list":
      return el(
        token.ordered ? "ol" : "ul",
        { start: token.start === "" ? undefined : token.start },
        nodes(token.items, depth),
      );
    case "list_item":
      return el(token.task ? "li.task" : "li", nodes(token.tokens, depth));
    case "checkbox":
      return el("input", {
        type: "checkbox",
        checked: token.checked,
        disabled: true,
        "aria-label": token.checked ? "Done" : "To do",
      });
    case "table":
      return table(token, depth);
    case "link":
      return link(token.href, token.text ? nodes(token.tokens, depth) : token.href);
    case "image":
      return link(token.href, `[picture: ${token.text || token.href}]`);
    case "html":
      return el(token.block ? "p.verbatim" : "span", token.text);
  }
}

/**
 * @param {string} target
 * @param {Children} words
 */
function link(target, words) {
  const href = decoded(target);
  return LINK.test(href)
    ? el("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, words)
    : el("span", { title: href }, words);
}

/**
 * @param {import("marked").Tokens.Table} token
 * @param {number} depth
 */
function table({ header, rows }, depth) {
  /** @param {import("marked").Tokens.TableCell[]} cells */
  const row = (cells) =>
    el(
      "tr",
      cells.map((cell) =>
        el(cell.header ? "th" : "td", { style: { textAlign: cell.align } }, nodes(cell.tokens, depth)),
      ),
    );
  return el("div.table", { tabIndex: 0 }, el("table", el("thead", row(header)), el("tbody", rows.map(row))));
}
