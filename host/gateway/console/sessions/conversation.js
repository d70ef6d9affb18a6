// A conversation: its steps, the reply that is being written, and the messages that wait.

import { h } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { el } from "../lib/dom.js";
import { cues, link } from "../lib/events.js";
import { duration, isLive } from "../lib/format.js";
import { go, hrefWith } from "../lib/router.js";
import { useShared } from "../lib/shared.js";
import { icon } from "../ui/icon.js";
import { Markdown } from "../ui/markdown.js";
import { block, empty, loaded } from "../ui/parts.js";
import { Step, said } from "./step.js";
import { sentOwn, useTranscript } from "./transcript.js";

/** A reader this close to the end follows it. */
const NEAR_END_PX = 60;
/** A shorter wait for a model is not worth a figure. */
const LONG_WAIT_MS = 3000;
const OUTPUT_LINES = 8;
const OUTPUT_CHARS = 2000;

/** @param {{ session: Api.Node, at: number | undefined, call: string | undefined }} props `at` and `call` are what a link points to. */
export function Conversation({ session, at, call }) {
  const transcript = useTranscript(session, at);
  const { scroller, onScroll, isAtEnd, toEnd } = useScrolling(transcript.data, at);
  const toLatest = () => (at ? go(hrefWith({ at: null, call: null })) : toEnd());
  useLayoutEffect(() => sentOwn.watch(toLatest));

  /** @param {Api.Conversation} conversation */
  const draw = ({ session, steps, earlier, later, queued, activity }) => {
    const target = at && steps.findLast((step) => step.id <= at);
    // Only the last turn, and the messages that were dropped after it, can be tried again.
    const lastTurn = steps.findLast((step) => step.ending?.ran)?.id ?? 0;
    const mayRetry = !later && !session.archived && !isLive(session.status);
    const rows = steps.map((step, index) =>
      h(Step, {
        key: step.id,
        step,
        session: session.sessionId,
        previousTime: steps[index - 1]?.time,
        isTarget: step === target,
        openCall: step === target ? Number(call ?? (at ?? 0) - step.id - 1) : -1,
        mayRetry: mayRetry && step.id >= lastTurn,
      }),
    );
    const waiting = queued.map((message) => el("li.queued", said(message), el("p.hint", message.steers ? "Queued, to steer this turn" : "Queued")));
    return [
      earlier && el("button.more", { onClick: () => transcript.extend("earlier") }, "Show earlier messages"),
      !steps.length && !queued.length && empty("chat", "No messages yet"),
      el("div", { role: "log", "aria-label": "Transcript" }, el("ol.steps", rows)),
      later && el("button.more", { onClick: () => transcript.extend("later") }, "Show later messages"),
      activity && h(Activity, { activity, sessionKey: session.sessionKey }),
      !later && waiting.length > 0 && el("ol.steps", { "aria-label": "Queued messages" }, waiting),
    ];
  };
  const isAway = transcript.data && (transcript.data.later || !isAtEnd);
  return el(
    "div.conversation",
    el("div.scroller", { ref: scroller, onScroll, tabIndex: 0 }, el("div.column", loaded(transcript, draw))),
    isAway && el("button.to-end", { onClick: toLatest }, icon("down"), "Latest"),
  );
}

/**
 * Follows the end for a reader who is there, and keeps anyone else's place when earlier steps are added.
 * @param {Api.Conversation | undefined} conversation
 * @param {number | undefined} at
 */
function useScrolling(conversation, at) {
  const scroller = useRef(/** @type {HTMLElement | null} */ (null));
  const place = useRef({ follows: !at, top: 0, fromEnd: 0, hasSteps: false });
  const [isAtEnd, setAtEnd] = useState(true);
  const toEnd = () => scroller.current?.scrollTo(0, scroller.current.scrollHeight);
  const onScroll = () => {
    if (!scroller.current) return;
    const { scrollHeight, scrollTop: top, clientHeight } = scroller.current;
    const isNear = scrollHeight - top - clientHeight < NEAR_END_PX;
    // Content that has just grown leaves a follower far from the end too, so only scrolling up stops the following.
    const follows = !conversation?.later && (isNear || (place.current.follows && top >= place.current.top));
    Object.assign(place.current, { follows, top, fromEnd: scrollHeight - top });
    setAtEnd(follows);
  };

  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => (place.current.follows ? toEnd() : null));
    for (const box of [scroller.current, scroller.current?.firstElementChild]) if (box) observer.observe(box);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    const box = scroller.current;
    if (!box || !conversation?.steps.length) return;
    if (place.current.hasSteps) box.scrollTop = box.scrollHeight - place.current.fromEnd;
    else if (at) box.querySelector(".target")?.scrollIntoView({ block: "start" });
    else toEnd();
    place.current.hasSteps = true;
    onScroll();
  }, [conversation?.steps[0]?.id]);
  if (scroller.current) place.current.fromEnd = scroller.current.scrollHeight - scroller.current.scrollTop;
  return { scroller, onScroll, isAtEnd, toEnd };
}

/** @param {{ activity: Api.Activity, sessionKey: string }} props */
function Activity({ activity: { doing, waitedMs, text, setback }, sessionKey }) {
  const isOffline = useShared(link).state === "offline";
  const [output, setOutput] = useState("");
  useLayoutEffect(
    () =>
      cues.watch((cue) => {
        if (cue.sessionKey !== sessionKey) return;
        if (cue.name === "output") setOutput((before) => `${before}${cue.text}`.slice(-OUTPUT_CHARS));
        if (cue.name === "message") setOutput("");
      }),
    [sessionKey],
  );
  const waited = waitedMs !== null && waitedMs >= LONG_WAIT_MS && ` · ${duration(waitedMs)}`;
  return el(
    "div.activity",
    text && h(Markdown, { text }),
    output && block(output.trimEnd().split("\n").slice(-OUTPUT_LINES).join("\n")),
    el("p.doing.hint", isOffline ? "It was at work when the connection was lost" : [doing, waited]),
    setback && !isOffline && el("p.setback", `Trying again after: ${setback}`),
  );
}
