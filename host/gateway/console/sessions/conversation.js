// A conversation: its steps, the reply that is being written, and the messages that wait.

import { h } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { el } from "../lib/dom.js";
import { cues, link } from "../lib/events.js";
import { duration, isLive } from "../lib/format.js";
import { go, hrefWith } from "../lib/router.js";
import { useShared } from "../lib/shared.js";
import { icon } from "../ui/icon.js";
import { Markdown } from "../ui/markdown.js";
import { block, empty, loaded } from "../ui/parts.js";
import { useScrolling } from "./scrolling.js";
import { Step, said } from "./step.js";
import { sentOwn, useTranscript } from "./transcript.js";

/** A shorter wait for a model is not worth a figure. */
const LONG_WAIT_MS = 3000;
const OUTPUT_LINES = 8;
const OUTPUT_CHARS = 2000;

/**
 * `at` and `call` are the message and the call that a link points to.
 * @param {{ session: Api.Node, at: number | undefined, call: string | undefined }} props
 */
export function Conversation({ session, at, call }) {
  const transcript = useTranscript(session, at);
  const { attributes, isAtEnd, toEnd } = useScrolling(transcript.data, at);
  const toLatest = () => (at ? go(hrefWith({ at: null, call: null }), { replaces: true }) : toEnd());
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
        openCall: step === target && call ? Number(call) : undefined,
        mayRetry: mayRetry && step.id >= lastTurn,
      }),
    );
    const waiting = queued.map((message) =>
      el("li.queued", said(message), el("p.hint", message.steers ? "Queued, to steer this turn" : "Queued")),
    );
    return [
      earlier && el("button.more", { onClick: () => transcript.extend("earlier") }, "Show earlier messages"),
      !steps.length && !queued.length && empty("chat", "No messages yet"),
      el("div", { role: "log", "aria-label": "Transcript" }, el("ol.steps", rows)),
      later && el("button.more", { onClick: () => transcript.extend("later") }, "Show later messages"),
      activity && h(Activity, { activity, sessionKey: session.sessionKey }),
      !later && waiting.length > 0 && el("ol.steps", { "aria-label": "Queued messages" }, waiting),
    ];
  };
  return el(
    "div.conversation",
    el("div.scroller", { ...attributes, tabIndex: 0 }, el("div.column", loaded(transcript, draw))),
    !isAtEnd && el("button.to-end", { onClick: toLatest }, icon("down"), "Latest"),
  );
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
