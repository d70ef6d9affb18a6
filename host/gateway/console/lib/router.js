// Where the user is. All of it is in the URL's fragment, such as `#/sessions/ID/tree?agent=main`.

import { signIn, withQuery } from "./api.js";
import { Shared } from "./shared.js";

/**
 * @typedef {import("./api.js").Query} Query
 * @typedef {{ path: string[], query: Record<string, string | undefined> }} Route
 */

/** The parameters of the list of sessions. They stay while one session after another is opened. */
const LIST_FILTERS = ["q", "agent", "status", "from", "to", "archived"];

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/**
 * @param {string[]} path
 * @param {Query} query
 */
export function href(path, query = {}) {
  return withQuery(`#/${path.map((part) => encodeURIComponent(part).replaceAll("%3A", ":")).join("/")}`, query);
}

/** @type {Shared<Route>} */
export const route = new Shared({ path: ["sessions"], query: {} });

/** Reads the URL. A `#token=` link signs in, and is taken out of the address bar and the history at once. */
export function readLocation() {
  const token = /^#token=(.*)/.exec(location.hash)?.[1];
  if (token !== undefined) {
    history.replaceState(null, "", href(route.value.path, route.value.query));
    signIn(decoded(token));
  }
  const [path, ...query] = location.hash.slice(1).split("?");
  const parts = path.split("/").filter(Boolean).map(decoded);
  route.set({
    path: parts.length ? parts : ["sessions"],
    query: Object.fromEntries(new URLSearchParams(query.join("?"))),
  });
}

/**
 * @param {string} target
 * @param {{ replaces?: boolean }} how Whether it takes the place of the current entry in the history.
 */
export function go(target, { replaces } = {}) {
  history[replaces ? "replaceState" : "pushState"](null, "", target);
  readLocation();
}

/**
 * The current URL with other values for some parameters.
 * @param {Query} changes
 */
export const hrefWith = (changes) => href(route.value.path, { ...route.value.query, ...changes });

/**
 * A place under `#/sessions`, with the list's filters as they are.
 * @param {string[]} path
 * @param {Query} query
 */
export function sessionHref(path, query = {}) {
  const current = route.value.path[0] === "sessions" ? route.value.query : {};
  return href(["sessions", ...path], {
    ...Object.fromEntries(LIST_FILTERS.map((name) => [name, current[name]])),
    ...query,
  });
}
