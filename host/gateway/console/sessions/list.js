// Finding a session: the list with its filters, and the search over all transcripts.

import { h } from "preact";
import { useState } from "preact/hooks";
import { withQuery } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { period } from "../lib/format.js";
import { usePages } from "../lib/live.js";
import { hrefWith, sessionHref } from "../lib/router.js";
import { Typed, choiceFilter, dateFilters } from "../ui/filters.js";
import { icon } from "../ui/icon.js";
import { badge, empty, iconButton, linkRow, loaded, showMore, tag, time } from "../ui/parts.js";

/**
 * @typedef {import("../lib/router.js").Route["query"]} Query
 * @typedef {import("../lib/api.js").Query} Filters
 */

const STATUSES = ["queued", "running", "waiting", "idle", "completed", "failed", "timeout", "cancelled"];

/** @param {{ selected: string | undefined, query: Query, agents: Api.Agent[] }} props */
export function SessionList({ selected, query, agents }) {
  const filters = { agentId: query.agent, status: query.status, ...period(query) };
  const isFiltered = Object.values(filters).some(Boolean);
  const [isUnfolded, setUnfolded] = useState(false);
  const showsFilters = isUnfolded || isFiltered;
  const words = query.q?.trim();
  const scopes = linkRow("segments", "Sessions to list", [
    { name: "Current", href: hrefWith({ archived: null }), isCurrent: !query.archived },
    { name: "Archived", href: hrefWith({ archived: true }), isCurrent: Boolean(query.archived) },
  ]);
  const filterButton = isFiltered
    ? el("a.button.plain", { href: hrefWith({ agent: null, status: null, from: null, to: null }) }, "Clear filters")
    : iconButton("filter", "Filters", { "aria-expanded": showsFilters, onClick: () => setUnfolded(!isUnfolded) });
  return el(
    "aside.session-list",
    { "aria-label": "Sessions", onKeyDown: moveByArrows },
    el(
      "div.list-head",
      el(
        "div.line",
        el("h2", "Sessions"),
        el("a.button", { href: sessionHref([], { new: true }) }, icon("plus"), "New"),
      ),
      el(
        "label.search",
        icon("search"),
        h(Typed, {
          id: "search",
          name: "q",
          type: "search",
          placeholder: "Search all transcripts",
          "aria-label": "Search all transcripts",
        }),
      ),
      el("div.line", words ? el("p.hint", "Archived sessions too") : scopes, filterButton),
      showsFilters &&
        el(
          "div.filters",
          choiceFilter(
            "Agent",
            "agent",
            agents.map(({ id }) => id),
          ),
          choiceFilter("Status", "status", STATUSES),
          dateFilters(),
        ),
    ),
    el(
      "div.list-body",
      words
        ? h(Found, { words, filters, at: query.at })
        : h(Listed, { selected, filters, isFiltered, archived: Boolean(query.archived) }),
    ),
  );
}

/** The way back to the list, on a phone. */
export const backLink = () => el("a.back", { href: sessionHref([]), "aria-label": "All sessions" }, icon("back"));

/**
 * Up and down move among the search field and the rows.
 * @param {KeyboardEvent} event
 */
function moveByArrows(event) {
  const stops = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("#search, .session-list .session-row")]);
  const [at, step] = [
    stops.indexOf(/** @type {HTMLElement} */ (event.target)),
    { ArrowUp: -1, ArrowDown: 1 }[event.key],
  ];
  if (at < 0 || !step) return;
  event.preventDefault();
  stops[at + step]?.focus();
}

/** @param {{ selected: string | undefined, filters: Filters, isFiltered: boolean, archived: boolean }} props */
function Listed({ selected, filters, isFiltered, archived }) {
  // A subagent is reached through its tree, unless it is looked for.
  const path = withQuery("sessions", { ...filters, archived, roots: !isFiltered });
  /** @type {import("../lib/live.js").Pages<Api.Page<Api.Session>>} */
  const sessions = usePages(path, { idOf: (session) => session.sessionId });
  const none = empty(
    archived ? "archive" : "chat",
    isFiltered ? "No session matches" : archived ? "Nothing is archived" : "No sessions yet",
  );
  /** @param {Api.Session} session */
  const row = ({ sessionId, agentId, title, preview, status, depth, draft, lastActivityTime }) =>
    el(
      "li",
      { key: sessionId },
      el(
        "a.session-row",
        { href: sessionHref([sessionId]), "aria-current": sessionId === selected ? "true" : undefined },
        el("span.line", el("b.clip", title), time(lastActivityTime)),
        el("span.clip.hint", preview || "No messages"),
        el(
          "span.line.marks",
          el("span.clip.hint", agentId),
          depth > 0 && tag("subagent"),
          draft && tag("draft"),
          status !== "idle" && badge(status),
        ),
      ),
    );
  return [loaded(sessions, ({ items }) => (items.length ? el("ul", items.map(row)) : none)), showMore(sessions)];
}

/** @param {{ words: string, filters: Filters, at: string | undefined }} props */
function Found({ words, filters, at }) {
  /** @type {import("../lib/live.js").Pages<Api.Page<Api.FoundMessage>>} */
  const found = usePages(withQuery("search", { q: words, ...filters }), { keeps: true });
  /** @param {Api.FoundMessage} hit */
  const row = ({ sessionId, messageId, title, agentId, archived, role, timestamp, snippet }) =>
    el(
      "li",
      { key: messageId },
      el(
        "a.session-row",
        {
          href: sessionHref([sessionId], { at: messageId }),
          "aria-current": String(messageId) === at ? "true" : undefined,
        },
        el("span.line", el("b.clip", title), time(timestamp)),
        el("span.snippet.hint", marked(snippet, words)),
        el("span.line.marks", el("span.clip.hint", `${agentId} · ${role}`), archived && tag("archived")),
      ),
    );
  const none = empty("search", "Nothing was found", "A message must hold every word, whole.");
  return [loaded(found, ({ items }) => (items.length ? el("ul", items.map(row)) : none)), showMore(found)];
}

/**
 * `text` with each of the `words` marked.
 * @param {string} text
 * @param {string} words
 */
function marked(text, words) {
  const runs = words.match(/[\p{L}\p{N}]+/gu);
  return runs
    ? text.split(new RegExp(`(${runs.join("|")})`, "iu")).map((piece, index) => (index % 2 ? el("mark", piece) : piece))
    : text;
}
