// All that waits for an owner: questions, and drafts to review.

import { h } from "preact";
import { useState } from "preact/hooks";
import { el } from "../lib/dom.js";
import { usePages } from "../lib/live.js";
import { sessionHref } from "../lib/router.js";
import { badge, empty, loaded, page, showMore, spelt, tag, time } from "../ui/parts.js";
import { Questions } from "../ui/questions.js";

/** @param {{ questions: Api.Question[] }} props */
export function Inbox({ questions }) {
  const [answered, setAnswered] = useState("");
  /** @type {import("../lib/live.js").Pages<Api.Page<Api.Session>>} */
  const drafts = usePages("drafts");
  return page(
    "Inbox",
    el("p.done", { role: "status" }, spelt(answered)),
    el("h2", "Approvals"),
    h(Questions, { questions, onAnswer: setAnswered }),
    !questions.length &&
      el(
        "div.card",
        empty(
          "inbox",
          "Nothing waits for your approval",
          "An agent asks here for a folder, a site or a program that it lacks.",
        ),
      ),
    el("h2", "Drafts to review"),
    loaded(drafts, ({ items }) =>
      items.length
        ? el("ul.card.rows", items.map(draft))
        : el("div.card", empty("file", "No draft is waiting", "Work in a draft changes no file until you merge it.")),
    ),
    showMore(drafts),
  );
}

/** @param {Api.Session} session */
function draft({ sessionId, title, preview, agentId, status, archived, lastActivityTime }) {
  return el(
    "li",
    { key: sessionId },
    el(
      "a.session-row",
      { href: sessionHref([sessionId, "changes"]) },
      el(
        "span.line",
        el("b.clip", title),
        tag(agentId),
        archived && tag("archived"),
        badge(status),
        time(lastActivityTime),
      ),
      el("span.clip.hint", preview),
    ),
  );
}
