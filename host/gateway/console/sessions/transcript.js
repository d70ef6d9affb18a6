// The part of a conversation that is loaded, and how it is kept up to date.

import { useRef } from "preact/hooks";
import { get, sessionPath } from "../lib/api.js";
import { isStored, useReader } from "../lib/live.js";
import { Shared } from "../lib/shared.js";

const PAGE = 50;
/** The steps before the one that a link points to. */
const CONTEXT = 10;
/** So many of the last steps are read again after a change, since a result or an ending may have joined them. */
const UNSETTLED = 20;
const PAUSE_MS = 60;
/** A reply is read and drawn whole each time, so a long one is read less often. */
const PAUSE_MS_PER_CHAR = 0.01;

/** Set to a session's key when the user has sent it a message. */
export const sentOwn = new Shared("");

/**
 * Starts at the message `at`, or else at the end.
 * @param {Api.Node} session
 * @param {number | undefined} at
 */
export function useTranscript({ sessionId, sessionKey }, at) {
  const due = useRef({ earlier: false, later: false, unsettled: false });
  const activity = useRef(/** @type {Api.Activity | null | undefined} */ (null));
  /** @type {(query: import("../lib/api.js").Query) => Promise<Api.Conversation>} */
  const read = (query) => get(sessionPath(sessionId, "conversation"), { limit: PAGE, ...query });

  /** @param {Api.Conversation | undefined} shown */
  const update = async (shown) => {
    const { earlier, later, unsettled } = due.current;
    Object.assign(due.current, { earlier: false, later: false, unsettled: false });
    if (!shown?.steps.length) return at ? around(at) : read({});
    if (earlier && shown.earlier) shown = joined(await read({ before: shown.earlier }), shown);
    if (later && shown.later) return joined(shown, await read({ from: shown.later }));
    if (shown.later) return shown;
    const from = shown.steps.slice(unsettled ? -UNSETTLED : -1)[0].id;
    shown = joined(shown, await read({ from }));
    // Someone who follows the end goes on following it, however much has come.
    while (shown.later) shown = joined(shown, await read({ from: shown.later, limit: 1000 }));
    return shown;
  };
  /** @param {number} id */
  const around = async (id) => {
    const rest = await read({ from: id });
    return rest.earlier ? joined(await read({ before: rest.earlier, limit: CONTEXT }), rest) : rest;
  };
  /** @param {import("../lib/events.js").Cue} cue */
  const on = (cue) => {
    if (cue.sessionKey && cue.sessionKey !== sessionKey) return false;
    due.current.unsettled ||= isStored(cue);
    return isStored(cue) || ["text", "retry"].includes(cue.name) || (cue.name === "tick" && Boolean(activity.current));
  };

  const pauseMs = PAUSE_MS + PAUSE_MS_PER_CHAR * (activity.current?.text.length ?? 0);
  const { data, failure, reload } = useReader(sessionId, update, { on, pauseMs });
  activity.current = data?.activity;
  /** @param {"earlier" | "later"} side */
  const extend = (side) => {
    due.current[side] = true;
    reload();
  };
  return { data, failure, extend };
}

/**
 * Where they overlap, `second` is the newer. A step that has not changed stays the same object, and is not drawn again.
 * @param {Api.Conversation} first
 * @param {Api.Conversation} second
 * @returns {Api.Conversation}
 */
function joined(first, second) {
  const start = second.steps[0]?.id ?? Number.POSITIVE_INFINITY;
  const kept = first.steps.filter((step) => step.id < start);
  const old = first.steps.slice(kept.length);
  const fresh = second.steps.map((step, index) =>
    old[index] && JSON.stringify(old[index]) === JSON.stringify(step) ? old[index] : step,
  );
  return { ...second, earlier: first.earlier, steps: [...kept, ...fresh] };
}
