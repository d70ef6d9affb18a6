// Requests to the gateway, and the token that they carry.

import { Shared } from "./shared.js";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

const READ_TIMEOUT_MS = 30_000;
const WRITE_TIMEOUT_MS = 120_000;

/** `problem` is why the last token was not accepted. */
export const account = new Shared({ token: sessionStorage.getItem("token"), problem: "" });

/** Set after each of this page's own changes. */
export const acted = new Shared(0);

export class Failure extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if no answer came, so that the gateway may or may not have acted.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** @param {unknown} error */
  static of(error) {
    return error instanceof Failure ? error : new Failure(String(error), -1);
  }
}

/**
 * Tries the token first, and keeps it for this tab if the gateway accepts it.
 * @param {string} token
 */
export async function signIn(token) {
  const wrong = "That is not this gateway's token.";
  try {
    // A header cannot hold other characters.
    if (!/^[ -~]+$/.test(token)) throw new Failure(wrong, 401);
    await open("agents?limit=1", { signal: AbortSignal.timeout(READ_TIMEOUT_MS) }, token);
    sessionStorage.setItem("token", token);
    account.set({ token, problem: "" });
  } catch (error) {
    const { status, message } = Failure.of(error);
    signOut(status === 401 ? wrong : message);
  }
}

export function signOut(problem = "") {
  sessionStorage.removeItem("token");
  account.set({ token: null, problem });
}

/**
 * The response, if it is a success.
 * @param {string} path
 * @param {RequestInit} init
 */
export async function open(path, init, token = account.value.token) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(`api/${path}`, { ...init, headers }).catch(unanswered);
  if (response.ok) return response;
  if (response.status === 401 && token === account.value.token) signOut("The gateway's token has changed.");
  // A proxy's own error page says nothing of what the gateway did.
  const { error } = await response.json().catch(unanswered);
  throw new Failure(error?.message ?? response.statusText, response.status);
}

/** @returns {never} */
function unanswered() {
  throw new Failure("The gateway did not answer.", 0);
}

/**
 * `path` with the parameters that have a value.
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const text = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  return text ? `${path}${path.includes("?") ? "&" : "?"}${text}` : path;
}

/**
 * @param {string} session Its id or key.
 * @param {string} [rest]
 */
export const sessionPath = (session, rest) => `sessions/${encodeURIComponent(session)}${rest ? `/${rest}` : ""}`;

/**
 * @param {string} path
 * @param {Query} query
 */
export async function get(path, query = {}) {
  const response = await open(withQuery(path, query), { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
  return response.json().catch(unanswered);
}

/**
 * @param {string} path
 * @param {object} body
 */
export async function post(path, body = {}) {
  try {
    const init = { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(WRITE_TIMEOUT_MS) };
    return await (await open(path, init)).json().catch(unanswered);
  } finally {
    acted.set(acted.value + 1);
  }
}
