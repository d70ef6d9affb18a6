// Figures and times in words.

const DAY_MS = 86_400_000;
const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "short" });
const WEEKDAY = new Intl.DateTimeFormat([], { weekday: "short" });
const DAY = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });
const DATE = new Intl.DateTimeFormat([], { dateStyle: "medium" });
const MOMENT = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });
const RECENT = new Intl.DateTimeFormat([], {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
  second: "2-digit",
});
const WHOLE = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const CENTS = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const SMALL = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 2 });

/**
 * No cost is rounded down to nothing.
 * @param {number} usd
 */
export const money = (usd) =>
  `$${(usd > 0 && usd < 0.1 && !/^0\.\d\d?$/.test(SMALL.format(usd)) ? SMALL : CENTS).format(usd)}`;

/** @param {number} number */
export const whole = (number) => WHOLE.format(number);

/** @param {number} number */
export const compact = (number) => COMPACT.format(number);

/**
 * @param {number} number
 * @param {string} noun One whose plural adds an s.
 */
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {Api.TokenUsage} usage */
export const spent = ({ total, estimatedCost }) => `${counted(total, "token")} · ${money(estimatedCost)}`;

/** @param {number} ms */
export function duration(ms) {
  const [seconds, minutes] = [Math.floor(ms / 1000), Math.floor(ms / 60_000)];
  if (ms < 1000) return `${ms < 10 ? SMALL.format(ms) : Math.floor(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @typedef {string | number} Time */

/** @param {Time} time */
export const moment = (time) => MOMENT.format(new Date(time));

/**
 * As `moment`, without the year if it is this one.
 * @param {Time} time
 */
export const recent = (time) =>
  (new Date(time).getFullYear() === new Date().getFullYear() ? RECENT : MOMENT).format(new Date(time));

/** @param {Time} time */
export const clock = (time) => CLOCK.format(new Date(time));

/** @param {Time} time */
export const date = (time) => DATE.format(new Date(time));

/** @param {string} day Such as `2026-03-01`. */
export const dayName = (day) => DAY.format(new Date(`${day}T00:00`));

/**
 * The time of day for today, and else the day.
 * @param {Time} time
 */
export function brief(time) {
  const [then, today] = [new Date(time), new Date().setHours(0, 0, 0, 0)];
  const age = today - then.getTime();
  if (age <= 0) return CLOCK.format(then);
  return (age < 6 * DAY_MS ? WEEKDAY : age < 300 * DAY_MS ? DAY : DATE).format(then);
}

/**
 * The API's `since` and `until` for the days from `from` to `to`, in the browser's time zone.
 * @param {{ from?: string, to?: string }} days
 */
export function period({ from, to }) {
  const [since, until] = [new Date(`${from}T00:00`), new Date(`${to}T00:00`)];
  until.setDate(until.getDate() + 1);
  // A day that is missing or malformed gives null.
  return { since: since.toJSON(), until: until.toJSON() };
}

/**
 * JSON with an indent, or the text as it is if it is not JSON.
 * @param {string} text
 */
export function pretty(text) {
  try {
    return JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    return text;
  }
}

/** @param {Api.Status} status */
export const isLive = (status) => ["queued", "running", "waiting"].includes(status);
