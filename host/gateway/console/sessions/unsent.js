// What has been typed and not sent, for each session. The text outlasts a reload, and chosen files do not.

import { Shared } from "../lib/shared.js";

/**
 * `attempt` is the last send that the gateway has not confirmed. Sending the same again uses its id, and so runs once.
 * @typedef {{ text: string, files: File[], attempt?: { id: string, content: string } }} Unsent
 */

const PREFIX = "unsent ";

/** @type {Map<string, Shared<Unsent>>} */
const bySession = new Map();

/** @param {string} session */
export function unsentOf(session) {
  const known = bySession.get(session);
  if (known) return known;
  /** @type {Shared<Unsent>} */
  const unsent = new Shared({ text: "", ...JSON.parse(localStorage.getItem(PREFIX + session) ?? "{}"), files: [] });
  unsent.watch(({ text, attempt }) => {
    try {
      if (text || attempt) localStorage.setItem(PREFIX + session, JSON.stringify({ text, attempt }));
      else localStorage.removeItem(PREFIX + session);
    } catch {
      // The browser's storage is full. The text is still in the page.
    }
  });
  bySession.set(session, unsent);
  return unsent;
}

export function forgetAllUnsent() {
  bySession.clear();
  for (const name of Object.keys(localStorage)) if (name.startsWith(PREFIX)) localStorage.removeItem(name);
}

/**
 * The id to send this content with, which is noted before it is sent.
 * @param {Shared<Unsent>} unsent
 */
export function beginAttempt(unsent) {
  const { text, files, attempt } = unsent.value;
  const content = JSON.stringify([text, files.map(({ name, size }) => [name, size])]);
  // `randomUUID` is missing from a page that came over plain HTTP.
  const id = attempt?.content === content ? attempt.id : crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  unsent.set({ text, files, attempt: { id, content } });
  return id;
}

/**
 * Takes out what was `sent`, and keeps what has been added meanwhile.
 * @param {Shared<Unsent>} unsent
 * @param {Unsent} sent
 */
export function confirm(unsent, sent) {
  const { text, files } = unsent.value;
  unsent.set({
    text: text.startsWith(sent.text) ? text.slice(sent.text.length) : text,
    files: files.filter((file) => !sent.files.includes(file)),
  });
}
