// The list of sessions beside the one that is open. A phone shows one of the two.

import { h } from "preact";
import { useEffect } from "preact/hooks";
import { get, sessionPath } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { useReader } from "../lib/live.js";
import { SessionList } from "./list.js";
import { NewSession } from "./new.js";
import { Session } from "./session.js";

/** @param {import("../lib/router.js").Route & { agents: Api.Agent[], questions: Api.Question[] }} props */
export function Sessions({ path: [, name, tab = ""], query, agents, questions }) {
  useEffect(() => {
    addEventListener("keydown", searchOnSlash);
    return () => removeEventListener("keydown", searchOnSlash);
  }, []);
  /** @type {import("../lib/live.js").Live<Api.Node>} */
  const live = useReader(name ?? "", async () => (name ? get(sessionPath(name)) : undefined));
  const selected = live.data?.sessionId ?? name;
  return el(
    "div.sessions",
    { "data-shows": name || query.new ? "session" : "list" },
    h(SessionList, { selected, query, agents }),
    name ? h(Session, { name, live, tab, query, questions }) : h(NewSession, { agents }),
  );
}

/** @param {KeyboardEvent} event */
function searchOnSlash(event) {
  if (event.key !== "/" || document.activeElement?.matches("input, textarea, select")) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
}
