// The plugins: what each needs, who may use it, and whether it works.

import { el } from "../lib/dom.js";
import { isPoll, usePages } from "../lib/live.js";
import { href } from "../lib/router.js";
import { badge, chips, facts, loaded, page, problem, showMore, spelt, tag } from "../ui/parts.js";

/** The gateway checks each plugin's code against its digest for every read. */
const PAUSE_MS = 4000;

export function Plugins() {
  /** @type {import("../lib/live.js").Pages<Api.Page<Api.Plugin>>} */
  const plugins = usePages("plugins", { on: isPoll, pauseMs: PAUSE_MS });
  return page(
    "Plugins",
    el("p.hint", "Add one with ", el("code", "creel plugin install")),
    loaded(plugins, ({ items }) =>
      el("ul.cards", items.toSorted((a, b) => Number(!a.problem) - Number(!b.problem)).map(card)),
    ),
    showMore(plugins),
  );
}

/** @param {NonNullable<Api.Plugin["needs"]>} needs */
function needed(needs) {
  return Object.entries(needs).flatMap(([kind, list]) =>
    list.map((need) => `${kind} ${typeof need === "string" ? need : `${need.methods.join("/")} ${need.url}`}`),
  );
}

/** @param {Api.Plugin} plugin */
function card({ name, version, description, digest, source, kind, tools, needs, agents, problem: cause }) {
  const about = facts([
    ["Tools", tools.length > 0 && chips(tools)],
    ["Needs", needs ? chips(needed(needs)) : "Whatever the session has"],
    ["Usable by", agents.length ? chips(agents) : ["No agent yet: ", el("code", `creel grant plugin ${name}`)]],
    ["Source", spelt(source)],
    ["Digest", el("code.clip", { title: digest }, digest)],
  ]);
  return el(
    "li.card.plugin",
    { key: name },
    el(
      "div.line",
      el("h2.clip", spelt(name)),
      el("span.clip.hint", spelt(version)),
      kind && tag(kind),
      el("a.hint", { href: href(["audit"], { plugin: name }) }, "Its calls"),
      badge(cause ? "damaged" : "ready"),
    ),
    description && el("p.hint", spelt(description, "\n")),
    problem(cause),
    kind && about,
  );
}
