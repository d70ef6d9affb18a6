// Hooks that keep a view in step with the gateway, and that run its actions.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Failure, get } from "./api.js";
import { cues } from "./events.js";

/**
 * @typedef {import("./events.js").Cue} Cue
 * @typedef {object} Options
 * @property {(cue: Cue) => boolean} [on] Whether a cue calls for another read.
 * @property {number} [pauseMs] The least time between two reads.
 * @property {boolean} [keeps] Whether the old data stays until that of a new path has come.
 * @property {boolean} [whileHidden] Whether to read in a hidden tab too.
 */

const PAUSE_MS = 250;
/** A slow read is followed by a longer pause, so that a large view takes little of the page's time. */
const PAUSE_PER_READ = 3;
const MAX_PAUSE_MS = 5000;
const FIRST_PAGE = 50;
const MAX_PAGE = 1000;

/** @param {Cue} cue */
export const isStored = ({ name }) => !["text", "output", "retry", "tick"].includes(name);

/**
 * For what no event tells of.
 * @param {Cue} cue
 */
export const isPoll = ({ name }) => ["poll", "open"].includes(name);

/**
 * Calls `read` at once, and again after each cue, one call at a time. It is given the last data for this `key`.
 * @template T
 * @param {string} key
 * @param {(last: T | undefined) => Promise<T>} read
 * @param {Options} options
 */
export function useReader(key, read, options = {}) {
  const [state, setState] = useState(/** @type {{ key?: string, data?: T, failure?: Failure }} */ ({}));
  const latest = useRef({ read, options, reload() {} });
  Object.assign(latest.current, { read, options });

  useLayoutEffect(() => {
    /** @type {T | undefined} */
    let data;
    let [isDue, isReading, isEnded, pause] = [false, false, false, 0];
    const run = async () => {
      clearTimeout(pause);
      [isDue, isReading, pause] = [false, true, 0];
      const began = performance.now();
      let failure;
      try {
        data = await latest.current.read(data);
      } catch (error) {
        failure = Failure.of(error);
      }
      isReading = false;
      if (isEnded) return;
      setState({ key, data, failure });
      const earned = Math.min(MAX_PAUSE_MS, PAUSE_PER_READ * (performance.now() - began));
      pause = setTimeout(resume, Math.max(latest.current.options.pauseMs ?? PAUSE_MS, earned));
    };
    const resume = () => {
      pause = 0;
      if (isDue) run();
    };
    latest.current.reload = () => {
      isDue = true;
      if (!isReading) run();
    };
    const unwatch = cues.watch((cue) => {
      const { on = isStored, whileHidden } = latest.current.options;
      isDue ||= on(cue) && (!document.hidden || Boolean(whileHidden));
      if (isDue && !isReading && !pause) run();
    });
    run();
    return () => {
      isEnded = true;
      clearTimeout(pause);
      unwatch();
    };
  }, [key]);

  const { data, failure } =
    state.key === key ? state : { data: options.keeps ? state.data : undefined, failure: undefined };
  return { data, failure, reload: () => latest.current.reload() };
}

/**
 * @template T
 * @typedef {{ data: T | undefined, failure: Failure | undefined }} Live
 */

/**
 * @template T
 * @param {string} path
 * @param {Options} [options]
 * @returns {Live<T>}
 */
export const useLive = (path, options) => useReader(path, () => get(path), options);

/**
 * @template P
 * @typedef {Live<P> & { more: () => void, reload: () => void }} Pages
 */

/**
 * A list, of which `more` doubles the part that is shown. Each read starts from the top, so no row is stale.
 * @template {Api.Page<unknown>} P
 * @param {string} path
 * @param {Options & { idOf?: (item: P["items"][number]) => unknown }} options `idOf` is for a list whose rows can move.
 * @returns {Pages<P>}
 */
export function usePages(path, options = {}) {
  const wanted = useRef({ path, count: FIRST_PAGE });
  if (wanted.current.path !== path) wanted.current = { path, count: FIRST_PAGE };

  const read = async () => {
    const { count } = wanted.current;
    /** @type {P} */
    const list = await get(path, { limit: Math.min(count, MAX_PAGE) });
    while (list.next && list.items.length < count) {
      const page = await get(path, { limit: Math.min(count - list.items.length, MAX_PAGE), cursor: list.next });
      list.items.push(...page.items);
      list.next = page.next;
    }
    const { idOf } = options;
    if (idOf) list.items = [...new Map(list.items.map((item) => [idOf(item), item])).values()];
    return list;
  };
  const { data, failure, reload } = useReader(path, read, options);

  const more = () => {
    const shown = data?.items.length ?? 0;
    wanted.current.count = shown + Math.min(shown, MAX_PAGE);
    reload();
  };
  return { data, failure, more, reload };
}

/** Runs one action at a time, and keeps why the last one failed. */
export function useAction() {
  const [state, setState] = useState(/** @type {{ isBusy?: boolean, failure?: Failure }} */ ({}));
  const isRunning = useRef(false);
  /** @param {() => Promise<unknown>} action */
  const run = async (action) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    try {
      await action();
      setState({});
    } catch (error) {
      setState({ failure: Failure.of(error) });
    }
    isRunning.current = false;
  };
  return { ...state, run };
}
