// The list of sessions beside the one that is open. A phone shows one of the two.

import { h } from "preact";
import { useEffect } from "preact/hooks";
import { el } from "../lib/dom.js";
import { SessionList } from "./list.js";
import { NewSession } from "./new.js";
import { Session } from "./session.js";

/** @param {import("../lib/router.js").Route & { agents: Api.Agent[], questions: Api.Question[] }} props */
export function Sessions({ path: [, name, tab = ""], query, agents, questions }) {
  useEffect(() => {
    addEventListener("keydown", searchOnSlash);
    return () => removeEventListener("keydown", searchOnSlash);
  }, []);
  const isNew = name ? false : Boolean(query.new);
  return el(
    "div.sessions",
    { "data-shows": name || isNew ? "session" : "list" },
    h(SessionList, { selected: name, query, agents }),
    name ? h(Session, { name, tab, query, questions }) : h(NewSession, { agents }),
  );
}

/** @param {KeyboardEvent} event */
function searchOnSlash(event) {
  if (event.key !== "/" || document.activeElement?.matches("input, textarea, select")) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
}
