// What a session may do. Every verdict is its gate's, as `creel explain --session` gives it.

import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { sessionPath, withQuery } from "../lib/api.js";
import { el, submitting } from "../lib/dom.js";
import { useLive } from "../lib/live.js";
import { go, hrefWith } from "../lib/router.js";
import { refusal } from "../ui/effects.js";
import { Fold, badge, chips, facts, loaded, spelt } from "../ui/parts.js";

const EXAMPLES = ["write notes.md", "read /etc/hosts", "GET https://example.org/", "program git", "tool exec"];
const PAUSE_MS = 1000;

/** @param {{ session: Api.Node, ask: string | undefined }} props */
export function Access({ session: { sessionId, task }, ask }) {
  /** @type {import("../lib/live.js").Live<Api.Reach>} */
  const reach = useLive(sessionPath(sessionId, "grants"), { pauseMs: PAUSE_MS });
  const field = useRef(/** @type {HTMLInputElement | null} */ (null));
  return [
    el(
      "section.card.ask",
      el("h2", el("label", { for: "ask" }, "Can this session…")),
      el(
        "form.line",
        { onSubmit: submitting(() => go(hrefWith({ ask: field.current?.value.trim() }))) },
        h(Question, { ask, field }),
        el("button.primary", "Ask"),
      ),
      el(
        "p.examples",
        EXAMPLES.map((example) => el("a", { href: hrefWith({ ask: example }) }, example)),
      ),
      el(
        "div",
        { role: "status" },
        ask && h(Verdict, { path: withQuery(sessionPath(sessionId, "explain"), { question: ask }) }),
      ),
    ),
    loaded(reach, (reach) => [
      el(
        "section.card.reach",
        el("h2", "What every layer allows"),
        el("p.hint", "For the turn that is under way, or else for a message from you."),
        allowed(reach, task),
      ),
      el(
        "section.card.layers",
        el("h2", "Its layers"),
        el("p.hint", "A layer may still hide or protect files within the places above."),
        reach.layers.map(layer),
      ),
    ]),
  ];
}

/**
 * What is being typed stays, until the URL asks something else.
 * @param {{ ask: string | undefined, field: import("preact").RefObject<HTMLInputElement | null> }} props
 */
function Question({ ask, field }) {
  useLayoutEffect(() => {
    if (field.current) field.current.value = ask ?? "";
  }, [ask]);
  return el("input", {
    id: "ask",
    ref: field,
    placeholder: "read PATH, write PATH, program NAME, tool NAME or GET URL",
    autocomplete: "off",
    autocapitalize: "off",
  });
}

/** @param {{ path: string }} props */
function Verdict({ path }) {
  /** @type {import("../lib/live.js").Live<Api.Verdict>} */
  const live = useLive(path, { pauseMs: PAUSE_MS });
  return loaded(live, (verdict) =>
    verdict.allowed
      ? el("p.verdict", badge("allowed"), ` Every layer allows it, with the tool ${verdict.tool}. `, verdict.condition)
      : el("div.verdict", badge("refused"), refusal(verdict)),
  );
}

/**
 * @param {Api.Reach} reach
 * @param {string | null} task
 */
function allowed(
  { tools, reads, writes, network, secrets, programs, mounts, limits, programLimits, confinedAgents, outsideAgents },
  task,
) {
  return facts([
    ["Task", task],
    ["Tools", chips(tools)],
    ["Reads", chips(reads)],
    ["Writes", chips(writes)],
    ["Network", chips(network)],
    ["Secrets", chips(secrets)],
    ["Programs", chips(programs)],
    ["Confined agents", confinedAgents.length > 0 && chips(confinedAgents)],
    ["Unsandboxed agents", outsideAgents.length > 0 && chips(outsideAgents)],
    ["Each call", limits],
    ["With programs", programLimits],
    [
      "Mounts",
      mounts.map(({ guest, host }) => el("p", el("code", spelt(guest)), el("span.hint", " is ", spelt(host)))),
    ],
  ]);
}

/** @param {Api.Layer} limits */
function layer({ layer, read, write, net, secrets, programs, hidden, readOnly, ask }) {
  /** @type {[string, string[] | null | undefined][]} */
  const lists = [
    ["Reads", read],
    ["Reads and writes", write],
    ["Hides", hidden.length ? hidden : null],
    ["Read-only", readOnly.length ? readOnly : null],
    ["Network", net],
    ["Secrets", secrets],
    ["Programs", programs],
    ["Asks before", ask],
  ];
  const body = () =>
    lists.some(([, list]) => list)
      ? facts(lists.map(([name, list]) => [name, list && chips(list)]))
      : el("p.hint", "It limits only tools.");
  return h(Fold, { spec: "line-fold", summary: spelt(layer), body });
}
