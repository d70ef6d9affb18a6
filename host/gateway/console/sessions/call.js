// A tool call as one line, which opens to its arguments, its result and what it touched.

import { h } from "preact";
import { el } from "../lib/dom.js";
import { pretty } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { effects, refusals } from "../ui/effects.js";
import { Fold, badge, block, loaded, spelt } from "../ui/parts.js";

/** The formats that hold nothing but pixels. */
const PICTURE = /^image\/(png|jpeg|gif|webp)$/;
/** What is stored never changes, but a read may have failed while the connection was lost. */
const ONCE = { on: (/** @type {{ name: string }} */ cue) => cue.name === "open" };

/** @param {{ line: Api.CallLine, path: string, startsOpen: boolean }} props */
export function Call({ line: { summary, outcome, problem }, path, startsOpen }) {
  const line = [
    el("code.clip", spelt(summary)),
    badge(outcome === "open" ? "pending" : outcome),
    problem && el("span.cause", spelt(problem)),
  ];
  return h(Fold, { spec: "line-fold.call", summary: line, startsOpen, body: () => h(Detail, { key: outcome, path }) });
}

/** @param {{ path: string }} props */
function Detail({ path }) {
  /** @type {import("../lib/live.js").Live<Api.CallDetail>} */
  const detail = useLive(path, ONCE);
  return loaded(detail, ({ arguments: given, result, audit }) => [
    audit && refusals(audit),
    el("figure", el("figcaption.hint", "Arguments"), block(spelt(pretty(given), "\n"))),
    result && el("figure", el("figcaption.hint", "Result"), result.map(content)),
    audit && effects(audit),
  ]);
}

/**
 * The pictures that came with a message.
 * @param {{ path: string }} props
 */
export function Pictures({ path }) {
  /** @type {import("../lib/live.js").Live<Api.Content[]>} */
  const pictures = useLive(path, ONCE);
  return el(
    "div.pictures",
    loaded(pictures, (all) => all.map(content)),
  );
}

/** @param {Api.Content} part */
function content(part) {
  if (part.type === "text") return block(part.text || "(empty)");
  if (!PICTURE.test(part.mimeType)) return el("p.hint", `A picture of the type ${part.mimeType}, which is not shown`);
  return el("img.picture", { src: `data:${part.mimeType};base64,${part.data}`, alt: "A picture in this conversation" });
}
