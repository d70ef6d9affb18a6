// One step of a conversation: a message, its calls, and how its turn ended.

import { h } from "preact";
import { post, sessionPath } from "../lib/api.js";
import { el, memo } from "../lib/dom.js";
import { clock, date, duration, spent } from "../lib/format.js";
import { useAction } from "../lib/live.js";
import { sessionHref } from "../lib/router.js";
import { icon } from "../ui/icon.js";
import { Markdown } from "../ui/markdown.js";
import { Fold, badge, block, copyButton, problem, time } from "../ui/parts.js";
import { Call, Pictures } from "./call.js";

const GIST_CHARS = 200;
/** @type {Record<string, string>} */
const ENDINGS = { failed: "The turn failed", timeout: "The turn timed out", cancelled: "The turn was cancelled" };

export const Step = memo(
  /**
   * @param {object} props
   * @param {Api.Step} props.step
   * @param {string} props.session
   * @param {string | undefined} props.previousTime That of the step before.
   * @param {boolean} props.isTarget Whether a link points to it.
   * @param {number | undefined} props.openCall
   * @param {boolean} props.mayRetry
   */
  ({ step, session, previousTime, isTarget, openCall, mayRetry }) => {
    const { id, calls = [], ending } = step;
    const isNewDay = !previousTime || date(previousTime) !== date(step.time);
    const lines = calls.map((line, position) =>
      h(Call, {
        line,
        path: sessionPath(session, `messages/${id}/calls/${position}`),
        startsOpen: position === openCall,
      }),
    );
    const content = [
      step.kind === "user" &&
        step.pictures > 0 &&
        h(Pictures, { path: sessionPath(session, `messages/${id}/pictures`) }),
      said(step),
      lines.length > 0 && el("div.call-lines", lines),
      step.kind === "user" && el("p.meta", time(step.time, clock)),
      step.kind === "reply" &&
        step.text &&
        !lines.length &&
        el(
          "p.meta",
          time(step.time, clock),
          el("span", step.model),
          el("span", spent(step.tokenUsage)),
          copyButton(step.text),
        ),
      ending && ending.status !== "completed" && h(Ending, { ending, session, mayRetry }),
    ];
    return [
      isNewDay && el("li.day", date(step.time)),
      (isTarget || content.some(Boolean)) && el(`li.step.${step.kind}${isTarget ? ".target" : ""}`, content),
    ];
  },
);

/** @param {Api.Said} message */
export function said(message) {
  switch (message.kind) {
    case "user":
      return [
        message.attachments.length > 0 && el("ul.attachments", message.attachments.map(attachment)),
        message.text && el("div.bubble", message.text),
      ];
    case "reply":
      return message.text && h(Markdown, { text: message.text });
    case "notice":
      return el("p.notice-text", message.text);
    case "peer":
      return el(
        "div.peer-text",
        el("p.hint", "From ", sessionLink(message.sessionKey, message.sessionKey)),
        h(Markdown, { text: message.text }),
      );
    case "result":
      return result(message);
  }
}

/** @param {Api.Attachment} file */
function attachment({ path, note }) {
  const name = [icon("file"), el("span.clip", { title: path }, path.replace(/^.*\/(\d+-)?/, ""))];
  return note
    ? el("li.attachment.noted", h(Fold, { spec: "note", summary: name, body: () => block(note) }))
    : el("li.attachment", name);
}

/**
 * @param {string} key
 * @param {string} words
 */
const sessionLink = (key, words) => el("a", { href: sessionHref([key]) }, words);

/** @param {Api.Result} announce */
function result({ text, sessionKey, label, status, error, runtimeMs }) {
  const summary = [
    icon("tree"),
    el("b.clip", label ?? "subagent"),
    el("span.clip.hint", (error ?? text).slice(0, GIST_CHARS)),
    badge(status),
  ];
  const body = () => [
    problem(error),
    h(Markdown, { text }),
    el("p.hint", sessionLink(sessionKey, "Open its conversation"), ` · ran for ${duration(runtimeMs)}`),
  ];
  return h(Fold, { spec: "line-fold", summary, body });
}

/** @param {{ ending: Api.Ending, session: string, mayRetry: boolean }} props */
function Ending({ ending: { id, ran, status, error, unfinished }, session, mayRetry }) {
  const { run, failure } = useAction();
  const retry = () => run(() => post(sessionPath(session, "retry"), { ending: id }));
  return [
    unfinished && el("div.unfinished", h(Markdown, { text: unfinished })),
    el(
      "div.ending",
      { "data-status": status },
      icon(status === "cancelled" ? "stop" : "alert"),
      el("p", el("b", ran ? ENDINGS[status] : "This message never ran"), error && `: ${error}`),
      mayRetry && el("button", { onClick: retry }, icon("retry"), ran ? "Retry" : "Send again"),
    ),
    problem(failure?.message),
  ];
}
