// Cron jobs and heartbeats, with their runs.

import { h } from "preact";
import { post } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { money, recent } from "../lib/format.js";
import { useAction, usePages } from "../lib/live.js";
import { go, href, sessionHref } from "../lib/router.js";
import { icon } from "../ui/icon.js";
import { badge, empty, facts, loaded, page, problem, showMore, tag, time } from "../ui/parts.js";

/** @param {{ path: string[] }} props The path may name a job, whose history is then shown. */
export function Schedules({ path: [, agent, name] }) {
  /** @type {import("../lib/live.js").Pages<Api.Page<Api.Job>>} */
  const jobs = usePages("jobs");
  const card = (/** @type {Api.Job} */ job) =>
    h(Job, { key: `${job.agentId} ${job.name}`, job, isOpen: job.agentId === agent && job.name === name });
  const none = empty(
    "clock",
    "Nothing is scheduled",
    "Add a job with ",
    el("code", "creel cron add"),
    ", or ask an agent to.",
  );
  return page(
    "Schedules",
    null,
    loaded(jobs, ({ items }) => (items.length ? el("ul.stack", items.map(card)) : el("div.card", none))),
    showMore(jobs),
  );
}

/** @param {{ job: Api.Job, isOpen: boolean }} props */
function Job({ job, isOpen }) {
  const { agentId, name, schedule, message, madeBy, enabled, nextRun, lastRun, lastStatus, error } = job;
  const runs = `jobs/${encodeURIComponent(agentId)}/${encodeURIComponent(name)}/runs`;
  const history = href(["schedules", agentId, name]);
  const { run, failure } = useAction();
  const runNow = () => run(() => post(runs).then(() => isOpen || go(history)));
  const off = schedule ? "None, while cron.enabled is false" : "None";
  return el(
    "li.card.job",
    el(
      "div.line",
      el("h2.clip", name),
      tag(agentId),
      !enabled && tag("off"),
      el(
        "div.actions",
        el("a.button", { href: isOpen ? href(["schedules"]) : history, "aria-expanded": isOpen }, "History"),
        el("button", { disabled: !enabled, onClick: runNow }, icon("play"), "Run now"),
      ),
    ),
    facts([
      ["Schedule", schedule && [el("code", schedule), el("span.hint", ` · made by the ${madeBy}`)]],
      ["Message", message],
      ["Next run", nextRun ? time(nextRun, recent) : enabled ? "None" : off],
      ["Last run", lastRun ? el("span.line", time(lastRun, recent), lastStatus && badge(lastStatus)) : "Never"],
    ]),
    problem(failure?.message ?? error),
    isOpen && h(History, { path: runs }),
  );
}

/** @param {{ path: string }} props */
function History({ path }) {
  /** @type {import("../lib/live.js").Pages<Api.Page<Api.JobRun>>} */
  const runs = usePages(path);
  /** @param {Api.JobRun} run */
  const row = ({ requestId, time: when, status, reply, error, tokenUsage, sessionId, messageId }) =>
    el(
      "li",
      { key: requestId },
      el(
        "a.run",
        { href: sessionHref([sessionId], { at: messageId }) },
        time(when, recent),
        badge(status),
        el("span.clip", error ?? reply),
        el("span.figure", money(tokenUsage.estimatedCost)),
      ),
    );
  return el(
    "div.history",
    loaded(runs, ({ items }) => (items.length ? el("ul.rows", items.map(row)) : el("p.hint", "It has not run yet."))),
    showMore(runs),
  );
}
