// Says when to read again. The gateway's events only prompt a read, so none can be missed for good or counted twice.

import { acted, open } from "./api.js";
import { Shared } from "./shared.js";

/**
 * `name` is that of a gateway's event, or else `tick` for each second, or `poll`.
 * @typedef {{ name: string, sessionKey?: string, text?: string }} Cue
 * @typedef {{ state: "connecting" | "live" | "offline", lostAt?: number }} Link
 */

const RECONNECT_MS = 1000;
/** The gateway sends a comment every 15 s, so a stream that is silent for this long is dead. */
const SILENCE_MS = 20_000;
/** A poll finds what has no event, such as an edit of the config or another process's direct call. */
const TICKS_PER_POLL = 5;

/** @type {Shared<Cue>} */
export const cues = new Shared({ name: "" });

export const link = new Shared(/** @type {Link} */ ({ state: "connecting" }));

acted.watch(() => cues.set({ name: "changed" }));

/**
 * Follows the gateway until the returned function is called. A hidden tab only polls, since a browser allows six
 * connections to one server among all its tabs.
 */
export function follow() {
  let stream = new AbortController();
  const restart = () => {
    stream.abort();
    stream = new AbortController();
    link.set({ state: "connecting" });
    if (!document.hidden) keepConnected(stream.signal);
  };
  let ticks = 0;
  const timer = setInterval(() => cues.set({ name: ++ticks % TICKS_PER_POLL ? "tick" : "poll" }), 1000);
  document.addEventListener("visibilitychange", restart);
  restart();
  return () => {
    document.removeEventListener("visibilitychange", restart);
    clearInterval(timer);
    stream.abort();
  };
}

/** @param {AbortSignal} ended */
async function keepConnected(ended) {
  while (!ended.aborted) {
    // However it ends, the connection is lost.
    await read(ended).catch(() => {});
    if (!ended.aborted && link.value.state !== "offline") link.set({ state: "offline", lostAt: Date.now() });
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

/**
 * The stream is read with fetch, because EventSource cannot send the token.
 * @param {AbortSignal} ended
 */
async function read(ended) {
  const silent = new AbortController();
  const watch = () => setTimeout(() => silent.abort(), SILENCE_MS);
  let watchdog = watch();
  const response = await open("events", { signal: AbortSignal.any([ended, silent.signal]) });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
    clearTimeout(watchdog);
    watchdog = watch();
    const events = (pending + piece.value).split("\n\n");
    pending = events.pop() ?? "";
    events.forEach(announce);
  }
}

/** @param {string} event */
function announce(event) {
  const lines = event.split("\n");
  const [name, data] = ["event: ", "data: "].map((start) =>
    lines.find((line) => line.startsWith(start))?.slice(start.length),
  );
  if (!name || !data) return;
  if (name === "open") link.set({ state: "live" });
  const { sessionKey, text } = JSON.parse(data);
  cues.set({ name, sessionKey, text });
}
