// Starts a conversation. Its session comes into being with its first message.

import { h } from "preact";
import { useState } from "preact/hooks";
import { el, typed } from "../lib/dom.js";
import { go, sessionHref } from "../lib/router.js";
import { Composer } from "./composer.js";
import { backLink } from "./list.js";

/** @param {{ agents: Api.Agent[] }} props */
export function NewSession({ agents }) {
  const [chosen, setChosen] = useState(sessionStorage.getItem("agent"));
  const agent = agents.find(({ id }) => id === chosen) ?? agents.find((agent) => agent.default);
  /** @param {Event} event */
  const onChange = (event) => {
    sessionStorage.setItem("agent", typed(event));
    setChosen(typed(event));
  };
  const options = agents.map(({ id, name }) => el("option", { value: id }, name ?? id));
  const composer = h(Composer, {
    name: "new",
    // The key comes from the message's id, so a first message that is sent again finds the same session.
    target: (messageId) => `agent:${agent?.id}:console:${messageId}`,
    onSent: (sessionKey) => go(sessionHref([sessionKey])),
    draft: "offered",
    extra: agents.length > 1 && el("select", { "aria-label": "Agent", value: agent?.id, onChange }, options),
  });
  return el(
    "main.new-session",
    { id: "content", tabIndex: -1 },
    backLink(),
    el(
      "div.column",
      el("h1", "New conversation"),
      agent && [
        el(
          "p.hint",
          `With ${agent.name ?? agent.id}${agent.model ? ` on ${agent.model}` : ""}, in `,
          el("code", agent.workspace),
        ),
        composer,
      ],
    ),
  );
}
