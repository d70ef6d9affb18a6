// The audit log.

import { h } from "preact";
import { useState } from "preact/hooks";
import { withQuery } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { period, pretty, recent } from "../lib/format.js";
import { usePages } from "../lib/live.js";
import { hrefWith, sessionHref } from "../lib/router.js";
import { effects, refusals } from "../ui/effects.js";
import { choiceFilter, dateFilters, textFilter } from "../ui/filters.js";
import { icon } from "../ui/icon.js";
import { Fold, badge, block, empty, linkRow, loaded, page, showMore, spelt, time } from "../ui/parts.js";

const OUTCOMES = ["ok", "error", "refused", "interrupted"];
/** A filter that few calls pass makes the gateway go through the whole log. */
const PAUSE_MS = 1000;

/** @param {{ query: import("../lib/router.js").Route["query"], agents: Api.Agent[] }} props */
export function Audit({ query, agents }) {
  const { agent, session, plugin, tool, outcome, refused } = query;
  const filters = {
    agentId: agent,
    sessionKey: session,
    plugin,
    tool,
    outcome,
    refused: Boolean(refused),
    ...period(query),
  };
  /** @type {import("../lib/live.js").Pages<Api.Page<Api.ListedCall>>} */
  const calls = usePages(withQuery("audit", filters), { pauseMs: PAUSE_MS });
  // Only a phone folds the filters away.
  const [showsFilters, setShowsFilters] = useState(Object.keys(query).some((name) => name !== "refused"));
  const none = Object.values(filters).some(Boolean)
    ? empty("search", "No call matches", "Try fewer filters.")
    : empty(
        "audit",
        "No tool has been called yet",
        "Each call is recorded here, with the files and requests that it touched.",
      );
  return page(
    "Audit log",
    linkRow("segments", "Calls to show", [
      { name: "All calls", href: hrefWith({ refused: null }), isCurrent: !refused },
      { name: "Refusals", href: hrefWith({ refused: true }), isCurrent: Boolean(refused) },
    ]),
    el(
      "button.filter-switch",
      { "aria-expanded": showsFilters, onClick: () => setShowsFilters(!showsFilters) },
      icon("filter"),
      "Filters",
    ),
    el(
      "div.filters",
      choiceFilter(
        "Agent",
        "agent",
        agents.map(({ id }) => id),
      ),
      choiceFilter("Outcome", "outcome", OUTCOMES),
      textFilter("Tool", "tool"),
      textFilter("Plugin", "plugin"),
      textFilter("Session key", "session"),
      dateFilters(),
    ),
    loaded(calls, ({ items }) =>
      items.length
        ? el(
            "ul.card.rows.calls",
            items.map((call) => row(call, Boolean(refused))),
          )
        : el("div.card", none),
    ),
    showMore(calls),
  );
}

/**
 * @param {Api.ListedCall} call
 * @param {boolean} startsOpen
 */
function row(call, startsOpen) {
  const { time: when, micros, agentId, sessionKey, summary, outcome, approval, place } = call;
  const state = approval ? (approval.answer?.decision ?? "asked") : outcome;
  const line = [
    time(when, recent),
    badge(state),
    el("code.clip", spelt(summary)),
    el("span.clip.hint", sessionKey ?? `${agentId}, direct call`),
  ];
  const target = place
    ? sessionHref([place.sessionId], { at: place.messageId, call: place.position })
    : sessionKey && sessionHref([sessionKey]);
  const body = () => [
    refusals(call),
    call.arguments && block(spelt(pretty(call.arguments), "\n")),
    effects(call),
    target && el("p", el("a", { href: target }, place ? "Show in the transcript" : "Open the session")),
  ];
  return el(
    "li",
    { key: `${when} ${micros} ${summary}` },
    h(Fold, { spec: "audited", summary: line, body, startsOpen }),
  );
}
