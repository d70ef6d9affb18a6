// The spawn tree. Each row has a bar on a shared time axis, so that what ran side by side lines up.

import { useRef } from "preact/hooks";
import { sessionPath } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { link } from "../lib/events.js";
import { compact, counted, duration, money, spent, whole } from "../lib/format.js";
import { isStored, usePages } from "../lib/live.js";
import { sessionHref } from "../lib/router.js";
import { useShared } from "../lib/shared.js";
import { badge, empty, loaded, showMore, tag } from "../ui/parts.js";

/**
 * The times are the gateway's, read again each second, so they stand still when it does not answer.
 * Beside a conversation, it is shown only if there are subagents.
 * @param {{ name: string, selected: string, isBeside: boolean }} props
 */
export function Tree({ name, selected, isBeside }) {
  const isAtWork = useRef(false);
  /** @type {import("../lib/live.js").Pages<Api.Outline>} */
  const outline = usePages(sessionPath(name, "outline"), {
    on: (cue) => isStored(cue) || (cue.name === "tick" && isAtWork.current),
    idOf: (node) => node.sessionId,
    keeps: true,
  });
  const isOffline = useShared(link).state === "offline";
  isAtWork.current = Boolean(outline.data?.totals.atWork);

  /** @param {Api.Outline} outline */
  const draw = ({ items, totals }) => {
    const { subagents, atWork, archived, tokenUsage, startTime, runtimeMs } = totals;
    if (!subagents)
      return empty("tree", "No subagents", "Those that this session spawns appear here, with their time and cost.");
    const counts = [
      counted(subagents, "subagent"),
      atWork && `${whole(atWork)} ${isOffline ? "last seen at work" : "at work"}`,
      archived && `${whole(archived)} archived`,
    ];
    return [
      el(
        "div.tree-head",
        el("h2", "Tree"),
        el("p.hint.totals", el("span", counts.filter(Boolean).join(" · ")), el("span", spent(tokenUsage))),
      ),
      startTime && el("p.axis.hint", el("span", el("span", "0 s"), el("span", duration(runtimeMs)))),
      el(
        "ul.nodes",
        items.map((node) => row(node, totals, node.sessionId === selected)),
      ),
    ];
  };
  if (isBeside && !outline.data?.totals.subagents) return null;
  return el(
    isBeside ? "section.tree.beside" : "section.tree",
    { "aria-label": "Tree" },
    loaded(outline, draw),
    showMore(outline),
  );
}

/**
 * @param {Api.Node} node
 * @param {Api.Outline["totals"]} axis
 * @param {boolean} isCurrent
 */
function row(
  { sessionId, title, task, error, status, depth, archived, draft, runStartTime, runtimeMs, tokenUsage },
  axis,
  isCurrent,
) {
  const offset = Date.parse(runStartTime ?? "") - Date.parse(axis.startTime ?? "");
  const share = (/** @type {number} */ ms) => `${(100 * ms) / Math.max(1, axis.runtimeMs)}%`;
  return el(
    "li",
    { key: sessionId },
    el(
      "a.node",
      {
        href: sessionHref([sessionId]),
        title: error ?? task,
        "aria-current": isCurrent ? "true" : undefined,
        style: { "--depth": depth },
      },
      el(
        depth ? "span.name.child" : "span.name",
        el("span.clip", title),
        draft && tag("draft"),
        archived && tag("archived"),
      ),
      badge(status),
      el(
        "span.track",
        offset >= 0 && el("i", { "data-status": status, style: { left: share(offset), width: share(runtimeMs ?? 0) } }),
      ),
      el("span.figure", runtimeMs !== null && duration(runtimeMs)),
      el("span.figure.tokens", `${compact(tokenUsage.total)} tokens`),
      el("span.figure", money(tokenUsage.estimatedCost)),
    ),
  );
}
