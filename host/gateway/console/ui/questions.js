// The questions that wait for an owner.

import { h } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { post } from "../lib/api.js";
import { el, submitting, typed } from "../lib/dom.js";
import { recent } from "../lib/format.js";
import { useAction } from "../lib/live.js";
import { sessionHref } from "../lib/router.js";
import { block, problem, spelt, time } from "./parts.js";

/** How long nothing can be allowed after the list changes, since a click may have been aimed at another question. */
const HOLD_MS = 600;

/** @param {{ questions: Api.Question[], onAnswer?: (message: string) => void }} props */
export function Questions({ questions, onAnswer }) {
  // It is new after each change, also one that brings an earlier list back.
  const list = useMemo(() => Symbol("list"), [questions.map(({ id }) => id).join()]);
  const [settled, setSettled] = useState(Symbol("none"));
  useEffect(() => {
    const timer = setTimeout(() => setSettled(list), HOLD_MS);
    return () => clearTimeout(timer);
  }, [list]);
  const cards = questions.map((question) =>
    h(Question, { key: question.id, question, isHeld: settled !== list, onAnswer }),
  );
  return cards.length > 0 && el("ul.questions", { "aria-label": "Waiting for your approval" }, cards);
}

/**
 * @param {string} spec
 * @param {string} caption
 * @param {string} words
 */
const quoted = (spec, caption, words) =>
  el(`figure.${spec}`, el("figcaption.hint", caption), block(spelt(words, "\n")));

/** @param {{ question: Api.Question, isHeld: boolean, onAnswer?: (message: string) => void }} props */
function Question({ question, isHeld, onAnswer }) {
  const { id, sessionKey, expires, action, reason, always } = question;
  const [why, setWhy] = useState("");
  const { run, failure } = useAction();
  /** @param {{ decision: string, reason?: string }} answer */
  const send = (answer) =>
    run(async () => {
      const { message } = await post(`approvals/${encodeURIComponent(id)}`, answer);
      onAnswer?.(message);
    });
  // The reason has a box of its own.
  const rest = reason ? { ...question.arguments, reason: undefined } : question.arguments;
  const source = sessionKey && el("a", { href: sessionHref([sessionKey]) }, spelt(sessionKey));
  return el(
    "li.question",
    el("p.action", spelt(action)),
    el("p.hint", source, ` · ${id} · denied unless answered by `, time(expires, recent)),
    reason && quoted("reason", "The model's reason, which nobody has checked", reason),
    quoted("arguments", "The model's arguments", JSON.stringify(rest, null, 2)),
    always !== null && el("p.always", el("b", "Always: "), spelt(always)),
    el(
      "div.actions",
      el("button.allow.primary", { disabled: isHeld, onClick: () => send({ decision: "allow-once" }) }, "Allow once"),
      always !== null &&
        el("button.allow", { disabled: isHeld, onClick: () => send({ decision: "allow-always" }) }, "Allow always"),
      el(
        "form",
        { onSubmit: submitting(() => send({ decision: "deny", reason: why.trim() || undefined })) },
        el("input", {
          value: why,
          placeholder: "Reason (optional)",
          "aria-label": "Reason to deny",
          onInput: (/** @type {Event} */ event) => setWhy(typed(event)),
        }),
        el("button.danger", "Deny"),
      ),
    ),
    problem(failure?.message),
  );
}
