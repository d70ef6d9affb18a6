// One session: its heading, its actions, and its four tabs.

import { h } from "preact";
import { post, sessionPath } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { isLive, spent } from "../lib/format.js";
import { useAction } from "../lib/live.js";
import { href, sessionHref } from "../lib/router.js";
import { icon } from "../ui/icon.js";
import { badge, iconButton, linkRow, loaded, problem, tag } from "../ui/parts.js";
import { Questions } from "../ui/questions.js";
import { Access } from "./access.js";
import { Changes } from "./changes.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { backLink } from "./list.js";
import { sentOwn } from "./transcript.js";
import { Tree } from "./tree.js";

const TABS = { "": "Conversation", tree: "Tree", changes: "Changes", access: "Access" };

/**
 * @param {object} props
 * @param {string} props.name The id or key by which the URL names it.
 * @param {import("../lib/live.js").Live<Api.Node>} props.live
 * @param {string} props.tab
 * @param {import("../lib/router.js").Route["query"]} props.query
 * @param {Api.Question[]} props.questions
 */
export function Session({ name, live, tab, query, questions }) {
  const isChat = !["tree", "changes", "access"].includes(tab);
  /** @param {Api.Node} session */
  const draw = (session) => {
    const key = session.sessionId;
    return [
      h(Heading, { key: `heading ${key}`, name, session, tab: isChat ? "" : tab }),
      isChat &&
        h(Conversation, {
          key: `${key} ${query.at} ${query.call}`,
          session,
          at: Number(query.at) || undefined,
          call: query.call,
        }),
      isChat && h(Foot, { key: `foot ${key}`, session, questions }),
      tab === "tree" && el("div.tab-body", { tabIndex: 0 }, h(Tree, { key, name, selected: key, isBeside: false })),
      tab === "changes" && el("div.tab-body", { tabIndex: 0 }, h(Changes, { key, session })),
      tab === "access" && el("div.tab-body", { tabIndex: 0 }, h(Access, { key, session, ask: query.ask })),
    ];
  };
  return el(
    "main.session",
    { id: "content", tabIndex: -1 },
    el("div.session-main", !live.data && [backLink(), el("h1.unseen-text", "Session")], loaded(live, draw)),
    isChat && (live.data || !live.failure) && h(Tree, { name, selected: live.data?.sessionId ?? name, isBeside: true }),
  );
}

/** @param {{ name: string, session: Api.Node, tab: string }} props */
function Heading({ name, session, tab }) {
  const { sessionId, sessionKey, parentId, title, agentId, model, status, archived, draft, tokenUsage, damage } =
    session;
  const { run, failure } = useAction();
  const act = (/** @type {string} */ action) => () => run(() => post(sessionPath(sessionId, action)));
  const tabs = Object.entries(TABS).map(([path, label]) => ({
    name: [label, path === "changes" && draft && tag("draft")],
    href: sessionHref(path ? [name, path] : [name]),
    isCurrent: path === tab,
  }));
  return el(
    "header.session-head",
    el(
      "div.line",
      backLink(),
      el("h1.clip", { title: sessionKey }, title),
      badge(status),
      archived && tag("archived"),
      el(
        "div.actions",
        isLive(status) && el("button.danger", { onClick: act("stop") }, icon("stop"), "Stop"),
        !isLive(status) && !archived && iconButton("archive", "Archive", { onClick: act("archive") }),
      ),
    ),
    el(
      "p.hint.about",
      parentId && el("a", { href: sessionHref([parentId]) }, "Its parent"),
      el("span", `agent ${agentId}`),
      model && el("span", model),
      el("span", spent(tokenUsage)),
      el("a", { href: href(["audit"], { session: sessionKey }) }, "Its calls"),
    ),
    problem(failure?.message ?? damage),
    linkRow("tabs", "This session", tabs),
  );
}

/**
 * What stands below the conversation.
 * @param {{ session: Api.Node, questions: Api.Question[] }} props
 */
function Foot({ session: { sessionId, sessionKey, status, archived, draft, depth }, questions }) {
  const { run, failure } = useAction();
  if (archived) {
    const restore = el("button", { onClick: () => run(() => post(sessionPath(sessionId, "restore"))) }, "Restore");
    return el(
      "div.foot.column",
      problem(failure?.message),
      el("div.archived.line", el("p", "This session is archived. Restore it to reply."), restore),
    );
  }
  return el(
    "div.foot.column",
    h(Questions, {
      questions: questions.filter((question) => [question.sessionKey, question.requestedOf].includes(sessionKey)),
    }),
    h(Composer, {
      name: sessionKey,
      // By its key, a session that has just been archived would start afresh in silence.
      target: () => sessionId,
      onSent: () => sentOwn.set(sessionKey),
      canSteer: status === "running",
      draft: draft ? "on" : depth ? undefined : "offered",
    }),
  );
}
