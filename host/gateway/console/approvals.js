// The questions that wait for an owner. They stand above every view.

import { call } from "./api.js";
import { $, el, when } from "./dom.js";

/**
 * `action` and `always` are the host's words. `reason` and `arguments` are the model's.
 * @typedef {{ id: string, tool: string, arguments: object, expires: string, action: string,
 *   reason: string | null, always: string | null }} Question
 */

/** How long nothing can be allowed after the list has changed, since a click may have been aimed at another question. */
const HOLD_MS = 600;
/** Characters that draw nothing, break a line, or change the order of others. */
const UNSEEN = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;

let hold = 0;

/**
 * Text in which each unseen character is spelt out and marked.
 * @param {string} text
 * @param {boolean} keepsLines
 */
function spelt(text, keepsLines = false) {
  const element = el("span");
  for (const [index, piece] of text.split(UNSEEN).entries()) {
    const isSeen = index % 2 === 0 || (keepsLines && piece === "\n");
    element.append(isSeen ? piece : el("mark", `\\u{${piece.codePointAt(0)?.toString(16)}}`));
  }
  return element;
}

/**
 * @param {string} spec
 * @param {string} caption
 * @param {string} words
 */
const quoted = (spec, caption, words) => el("figure", el("figcaption.hint", caption), el(spec, spelt(words, true)));

/**
 * @param {string} spec
 * @param {string} label
 * @param {string} decision
 */
const button = (spec, label, decision) => Object.assign(el(spec, label), { value: decision });

/** @param {Question} question */
function card(question) {
  const { id, tool, expires, action, reason, always } = question;
  // The reason has a box of its own.
  const rest = reason ? { ...question.arguments, reason: undefined } : question.arguments;
  const why = Object.assign(el("input"), { name: "reason", placeholder: "Reason (optional)", ariaLabel: "Reason to deny", autocomplete: "off" });
  const item = el(
    "li.question",
    el("h3", spelt(action)),
    el("p.hint", spelt(`${id} · ${tool} · denied unless answered by ${when(expires)}`)),
    reason && quoted("pre.reason", "The model's reason, which nobody has checked", reason),
    quoted("pre.arguments", "The model's arguments", JSON.stringify(rest, null, 2)),
    always !== null && el("p.always", el("b", "Always: "), spelt(always)),
    // Two forms, so that Enter in the reason's field denies.
    el(
      "div.answers",
      el("form", button("button.allow.primary", "Allow once", "allow-once"), always !== null && button("button.allow", "Allow always", "allow-always")),
      el("form", why, button("button.danger", "Deny", "deny")),
    ),
  );
  item.dataset.key = id;
  return item;
}

/** @param {boolean} isHeld */
function holdButtons(isHeld) {
  for (const allow of $("questions").querySelectorAll(".allow")) allow.toggleAttribute("disabled", isHeld);
}

/** Reads the open questions. A card that stays is left alone, with whatever has been typed into it. */
export async function refresh() {
  /** @type {Question[]} */
  const open = await call("approvals");
  const cards = [...$("questions").querySelectorAll("li")];
  const closed = cards.filter((item) => !open.some(({ id }) => id === item.dataset.key));
  const opened = open.filter(({ id }) => !cards.some((item) => id === item.dataset.key));
  if (!closed.length && !opened.length) return;
  for (const item of closed) item.remove();
  $("questions").append(...opened.map(card));
  $("approvals").hidden = !open.length;
  document.title = open.length ? `(${open.length}) creel` : "creel";
  holdButtons(true);
  clearTimeout(hold);
  hold = setTimeout(() => holdButtons(false), HOLD_MS);
}

/**
 * Sends the answer of a card's form.
 * @param {SubmitEvent} event
 */
export async function answer(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  const id = form.closest("li")?.dataset.key ?? "";
  const decision = event.submitter?.getAttribute("value");
  const reason = form.querySelector("input")?.value.trim() || undefined;
  const { message } = await call(`approvals/${encodeURIComponent(id)}`, { decision, reason });
  $("answered").replaceChildren(spelt(message));
  $("answered").hidden = false;
}
