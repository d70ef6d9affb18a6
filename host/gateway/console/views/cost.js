// What was spent, by day, agent and model.

import { h } from "preact";
import { withQuery } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { compact, dayName, money, spent, whole } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { hrefWith } from "../lib/router.js";
import { Fold, empty, linkRow, loaded, page } from "../ui/parts.js";

/** @typedef {{ of: (usage: Api.TokenUsage) => number, format: (amount: number) => string }} Measure */

/** @type {Measure} */
const COST = { of: (usage) => usage.estimatedCost, format: money };
/** @type {Measure} */
const TOKENS = { of: (usage) => usage.total, format: compact };
const COLOURS = 6;
const DAY_LABELS = 5;
const PAUSE_MS = 1000;

/** @param {{ query: import("../lib/router.js").Route["query"] }} props */
export function Cost({ query: { days = "30", by = "models", measure = "cost" } }) {
  /** @type {import("../lib/live.js").Live<Api.Usage>} */
  const usage = useLive(withQuery("usage", { days }), { pauseMs: PAUSE_MS });
  const part = by === "agents" ? "agents" : "models";
  /** @param {Api.Usage} report */
  const draw = (report) => {
    const { total, timeZone, unpricedModels } = report;
    if (!total.tokenUsage.total)
      return el(
        "div.card",
        empty("cost", "Nothing was spent in these days", "Every request to a model is counted here."),
      );
    const unpriced =
      unpricedModels.length > 0 && ` These count as free, for want of a price: ${unpricedModels.join(", ")}.`;
    const byDay = report.days
      .filter((day) => day.tokenUsage.total)
      .map(({ day, tokenUsage }) => ({ name: dayName(day), tokenUsage }));
    return [
      figures(total.tokenUsage),
      el(
        "section.card.chart-card",
        el(
          "div.line",
          el("h2", "By day"),
          el(
            "div.actions",
            choices("measure", measure, { cost: "Cost", tokens: "Tokens" }),
            choices("by", part, { models: "Models", agents: "Agents" }),
          ),
        ),
        chart(report, part, measure === "tokens" ? TOKENS : COST),
        h(Fold, {
          spec: "by-day",
          summary: "The figures for each day",
          body: () => table("Day", byDay.toReversed(), false),
        }),
      ),
      el(
        "div.cards",
        el("div.card", table("Model", total.models, part === "models")),
        el("div.card", table("Agent", total.agents, part === "agents")),
      ),
      el(
        "p.hint",
        `Estimated from each model's price, with archived sessions. Days are those of ${timeZone}.`,
        unpriced,
      ),
    ];
  };
  return page("Cost", choices("days", days, { 7: "7 days", 30: "30 days", 90: "90 days" }), loaded(usage, draw));
}

/**
 * @param {string} parameter
 * @param {string} current
 * @param {Record<string, string>} names By value.
 */
function choices(parameter, current, names) {
  const links = Object.entries(names).map(([value, name]) => ({
    name,
    href: hrefWith({ [parameter]: value }),
    isCurrent: value === current,
  }));
  return linkRow("segments", Object.values(names).join(" or "), links);
}

/** @param {Api.TokenUsage} usage */
function figures({ estimatedCost, input, output }) {
  const all = { Cost: money(estimatedCost), "Tokens in": compact(input), "Tokens out": compact(output) };
  return el(
    "dl.figures",
    Object.entries(all).map(([name, value]) => el("div.card", el("dt", name), el("dd", value))),
  );
}

/** @param {number} rank */
const colour = (rank) => `var(--series-${Math.min(rank, COLOURS)})`;

/**
 * A round number that is not below `highest`.
 * @param {number} highest
 */
function ceiling(highest) {
  const magnitude = 10 ** Math.floor(Math.log10(highest || 1));
  return magnitude * ([1, 2, 3, 4, 6, 8].find((step) => step * magnitude >= highest) ?? 10);
}

/**
 * A stacked bar for each day.
 * @param {Api.Usage} report
 * @param {"models" | "agents"} part
 * @param {Measure} measure
 */
function chart({ days, total }, part, measure) {
  const top = ceiling(Math.max(...days.map((day) => measure.of(day.tokenUsage))));
  const names = total[part].map(({ name }) => name);
  const labelled = Math.ceil(days.length / DAY_LABELS);
  const bars = days.map((day, index) => {
    const shares = day[part].toSorted((a, b) => names.indexOf(a.name) - names.indexOf(b.name));
    const title = [
      `${dayName(day.day)}: ${spent(day.tokenUsage)}`,
      ...shares.map((share) => `${share.name}: ${spent(share.tokenUsage)}`),
    ].join("\n");
    const pieces = shares.map(({ name, tokenUsage }) =>
      el("i", {
        style: { height: `${(100 * measure.of(tokenUsage)) / top}%`, background: colour(names.indexOf(name)) },
      }),
    );
    return el("div.bar", { title }, pieces, (days.length - 1 - index) % labelled === 0 && el("span", dayName(day.day)));
  });
  const scale = el(
    "div.scale",
    [top, top / 2, 0].map((amount) => el("span", measure.format(amount))),
  );
  const legend = names.slice(0, COLOURS).map((name, rank) => el("li", swatch(rank), name));
  return [
    el(
      "div.chart",
      { role: "img", "aria-label": "A bar for each day. The same figures follow as a table." },
      scale,
      el("div.bars", bars),
    ),
    el("ul.legend", legend, names.length > COLOURS && el("li", swatch(COLOURS), "others")),
  ];
}

/** @param {number} rank */
const swatch = (rank) => el("i.swatch", { style: { background: colour(rank) } });

/**
 * @param {string} heading
 * @param {Api.Share[]} shares
 * @param {boolean} isCharted
 */
function table(heading, shares, isCharted) {
  const rows = shares.map(({ name, tokenUsage }, rank) =>
    el(
      "tr",
      el("td", isCharted && swatch(rank), name),
      el("td", whole(tokenUsage.total)),
      el("td", money(tokenUsage.estimatedCost)),
    ),
  );
  return el(
    "table.sums",
    el(
      "thead",
      el(
        "tr",
        [heading, "Tokens", "Cost"].map((name) => el("th", name)),
      ),
    ),
    el("tbody", rows),
  );
}
