// The small pieces that every view is made of.

import { h } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";
import { el } from "../lib/dom.js";
import { brief, moment } from "../lib/format.js";
import { icon } from "./icon.js";

/** @typedef {import("preact").ComponentChildren} Children */

const COPIED_MS = 1500;
/** Characters that draw nothing, break a line, or change the order of others. */
const UNSEEN = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;

/**
 * Text in which each unseen character is spelt out and marked, apart from those in `kept`.
 * @param {string} text
 */
export function spelt(text, kept = "") {
  const mark = (/** @type {string} */ unseen) => el("mark.unseen", `\\u{${unseen.codePointAt(0)?.toString(16)}}`);
  return text.split(UNSEEN).map((piece, index) => (index % 2 === 0 || kept.includes(piece) ? piece : mark(piece)));
}

/** @param {string} status */
export const badge = (status) => el("span.status", { "data-status": status }, status);

/** @param {string} word */
export const tag = (word) => el("span.tag", word);

/** @param {string[]} words */
export function chips(words) {
  return words.length
    ? el(
        "span.chips",
        words.map((word) => el("code", spelt(word))),
      )
    : el("span.hint", "none");
}

/**
 * Pairs with no value are left out.
 * @param {[string, Children][]} pairs
 */
export const facts = (pairs) =>
  el(
    "dl.facts",
    pairs.map(([name, value]) => (value ? [el("dt", name), el("dd", value)] : null)),
  );

/**
 * @param {string | number} when
 * @param {(when: string | number) => string} format
 */
export const time = (when, format = brief) =>
  el("time", { dateTime: new Date(when).toJSON(), title: moment(when) }, format(when));

/**
 * @param {import("./icon.js").IconName} name
 * @param {string} title
 * @param {...Children} words
 */
export const empty = (name, title, ...words) => el("div.empty", icon(name), el("p.title", title), el("p", words));

/** @param {Children} words */
export const problem = (words) => words && el("div.problem", { role: "alert" }, icon("alert"), el("p", words));

/**
 * What `draw` makes of a view's data, below the cause if the last read failed. A lost connection has its own banner.
 * @template T
 * @param {import("../lib/live.js").Live<T>} live
 * @param {(data: T) => Children} draw
 */
export function loaded({ data, failure }, draw) {
  if (data === undefined) return [problem(failure?.message), failure ? null : el("p.loading", "Loading…")];
  return [problem(failure?.status ? `This may be out of date: ${failure.message}` : null), draw(data)];
}

/** @param {{ data: Api.Page<unknown> | undefined, more: () => void }} pages */
export const showMore = ({ data, more }) => data?.next && el("button.more", { onClick: more }, "Show more");

/**
 * @param {import("./icon.js").IconName} name
 * @param {string} label
 * @param {import("../lib/dom.js").Attributes} attributes
 */
export function iconButton(name, label, attributes) {
  return el("button.plain.square", { type: "button", "aria-label": label, title: label, ...attributes }, icon(name));
}

/**
 * Links of which one is the current one.
 * @param {string} spec
 * @param {string} label
 * @param {{ name: Children, href: string, isCurrent: boolean }[]} choices
 */
export function linkRow(spec, label, choices) {
  const links = choices.map(({ name, href, isCurrent }) =>
    el("a", { href, "aria-current": isCurrent ? "true" : undefined }, name),
  );
  return el(`nav.${spec}`, { "aria-label": label }, links);
}

/**
 * A view with a heading, which scrolls as a whole.
 * @param {string} title
 * @param {Children} controls
 * @param {...Children} content
 */
export function page(title, controls, ...content) {
  const head = el("header.page-head", el("h1", title), controls);
  return el("main.page", { id: "content", tabIndex: 0 }, el("div.page-body", head, content));
}

/**
 * A browser offers no clipboard to a page that came over plain HTTP from another machine.
 * @param {{ text: string }} props
 */
function CopyButton({ text }) {
  const [isCopied, setCopied] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setCopied(false), COPIED_MS);
    return () => clearTimeout(timer);
  }, [isCopied]);
  const onClick = () => navigator.clipboard.writeText(text).then(() => setCopied(true));
  return navigator.clipboard && iconButton(isCopied ? "check" : "copy", isCopied ? "Copied" : "Copy", { onClick });
}

/** @param {string} text */
export const copyButton = (text) => h(CopyButton, { text });

/**
 * Long text scrolls, so the keyboard must be able to reach it.
 * @param {Children} text
 */
export const block = (text) => el("pre", { tabIndex: 0 }, text);

/**
 * A line that opens. What it holds is drawn only then.
 * @param {{ spec: string, summary: Children, body: () => Children, startsOpen?: boolean }} props
 */
export function Fold({ spec, summary, body, startsOpen = false }) {
  const [open, setOpen] = useState(startsOpen);
  const onToggle = (/** @type {ToggleEvent} */ event) => setOpen(event.newState === "open");
  return el(
    `details.fold.${spec}`,
    { open, onToggle },
    el("summary", icon("chevron"), summary),
    open && el("div.fold-body", body()),
  );
}

/**
 * A button for what cannot be taken back. It asks first.
 * @param {{ label: string, question: string, detail: string, disabled?: boolean, onConfirm: () => void }} props
 */
export function Confirm({ label, question, detail, disabled, onConfirm }) {
  const [dialog, id] = [useRef(/** @type {HTMLDialogElement | null} */ (null)), useId()];
  const confirm = () => {
    dialog.current?.close();
    onConfirm();
  };
  return [
    el("button", { disabled, onClick: () => dialog.current?.showModal() }, `${label}…`),
    el(
      "dialog",
      { ref: dialog, "aria-labelledby": id },
      el("h2", { id }, question),
      el("p", detail),
      el(
        "div.actions",
        el("button", { onClick: () => dialog.current?.close() }, "Cancel"),
        el("button.danger", { onClick: confirm }, label),
      ),
    ),
  ];
}
