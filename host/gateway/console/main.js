// Which session is shown, and what the controls do.

import { about, call, follow } from "./api.js";
import * as approvals from "./approvals.js";
import { $, badge, el, isLive, nameOf, syncButtons } from "./dom.js";
import * as inspector from "./inspector.js";
import { LISTS, load } from "./lists.js";
import * as transcript from "./transcript.js";
import * as tree from "./tree.js";

/** @typedef {import("./api.js").Session} Session */

const REFRESH_MS = 150;
const MAX_PAGE = 1000;

/** The root of the tree that is shown, and the session within it. */
let root = "";
let selected = "";
let listed = 50;
/** @type {{ items: Session[], next: string | null }} */
let nodes = { items: [], next: null };
let readAt = 0;
let stale = false;
let approvalsStale = false;

/**
 * Runs `action`, and shows why if it fails.
 * @param {() => Promise<unknown>} action
 */
async function attempt(action) {
  try {
    await action();
  } catch (error) {
    $("problem").textContent = error instanceof Error ? error.message : String(error);
    $("problem").hidden = false;
  }
}

/** @param {string} view */
async function show(view) {
  document.body.dataset.view = view;
  $("problem").hidden = $("answered").hidden = true;
  for (const button of document.querySelectorAll("nav button")) button.ariaCurrent = String(button.getAttribute("data-view") === view);
  if (view in LISTS) await load(view, false);
}

/**
 * @param {string} newRoot
 * @param {string} key
 */
async function select(newRoot, key) {
  [root, selected] = [newRoot, key];
  sessionStorage.setItem("root", root);
  await Promise.all([transcript.open(key), refresh()]);
}

async function refresh() {
  const asked = selected;
  const [sessions, page, reach] = await Promise.all([
    call(`sessions?roots=true&limit=${listed}`),
    about(root, `/tree?limit=${MAX_PAGE}`),
    // Its agent may be gone from the config.
    about(selected, "/grants").catch(() => null),
  ]);
  if (asked !== selected) return;
  [nodes, readAt] = [page ?? { items: [], next: null }, performance.now()];
  syncButtons($("session-list"), /** @type {Session[]} */ (sessions.items), (session) => session.sessionKey, (session, button) => {
    if (button.dataset.status !== session.status) button.replaceChildren(el("span.name", nameOf(session)), el("span.hint", session.agentId), badge(session.status));
    button.dataset.status = session.status;
    button.ariaCurrent = String(session.sessionKey === root);
  });
  $("more-sessions").hidden = !sessions.next || listed === MAX_PAGE;
  const node = nodes.items.find((node) => node.sessionKey === selected);
  $("chat-title").textContent = nameOf(node ?? { sessionKey: selected });
  $("stop").textContent = selected === root ? "Stop" : "Kill";
  $("stop").hidden = !node || !isLive(node.status);
  $("steer").hidden = node?.status !== "running";
  tree.render(nodes, 0, selected);
  inspector.render(node, reach);
}

/** Reads the questions and the tree again if they have changed, and otherwise moves the bars of live runs on. */
async function tick() {
  if (approvalsStale) {
    approvalsStale = false;
    await attempt(approvals.refresh);
  }
  if (stale && root && !document.hidden) {
    stale = false;
    await attempt(refresh);
  } else if (nodes.items.some((node) => isLive(node.status))) {
    tree.render(nodes, performance.now() - readAt, selected);
  }
  setTimeout(tick, REFRESH_MS);
}

async function connected() {
  const { items } = await call(`agents?limit=${MAX_PAGE}`);
  $("agent").replaceChildren(...items.map((/** @type {{ id: string }} */ agent) => new Option(agent.id)));
  root ||= sessionStorage.getItem("root") ?? `agent:${items[0].id}:main`;
  await Promise.all([select(root, selected || root), show(document.body.dataset.view ?? "chat")]);
}

/**
 * @param {string} route
 * @param {object} body
 */
const post = (route, body) => call(`sessions/${encodeURIComponent(selected)}/${route}`, body);

/** @param {Event} event */
const keyAt = (event) => /** @type {HTMLElement} */ (event.target).closest("li")?.dataset.key;

for (const button of document.querySelectorAll("nav button")) {
  button.addEventListener("click", () => attempt(() => show(button.getAttribute("data-view") ?? "chat")));
}
$("session-list").onclick = (event) => {
  const key = keyAt(event);
  if (key) attempt(() => Promise.all([select(key, key), show("chat")]));
};
$("nodes").onclick = (event) => {
  const key = keyAt(event);
  if (key) attempt(() => select(root, key));
};
$("fresh").onsubmit = (event) => {
  event.preventDefault();
  const key = `agent:${$("agent").value}:console:${Date.now().toString(36)}`;
  attempt(() => Promise.all([select(key, key), show("chat")]).then(() => $("message").focus()));
};
$("compose").onsubmit = (event) => {
  event.preventDefault();
  const message = $("message").value;
  if (!message.trim()) return;
  $("problem").hidden = true;
  $("message").value = "";
  const sending = post(event.submitter?.id === "steer" ? "steer" : "messages", { message });
  // What was typed is not lost.
  sending.catch(() => $("message").setRangeText(message, 0, 0));
  attempt(() => sending);
};
$("message").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("send").click();
};
$("questions").onsubmit = (event) => {
  event.preventDefault();
  $("problem").hidden = $("answered").hidden = true;
  attempt(() => approvals.answer(event)).then(() => {
    approvalsStale = true;
  });
};
$("stop").onclick = () => attempt(() => post("stop", {}).then(() => $("message").focus()));
$("earlier").onclick = () => attempt(transcript.loadEarlier);
$("more-cards").onclick = () => attempt(() => load(document.body.dataset.view ?? "", true));
$("more-sessions").onclick = () => {
  listed = Math.min(MAX_PAGE, listed * 4);
  stale = true;
};

follow((name, event) => {
  if (name === "open" || name === "closed") $("link").textContent = $("link").dataset.status = name === "open" ? "live" : "offline";
  if (name === "open" || name === "reset") attempt(connected);
  stale ||= name === "status" || name === "message";
  approvalsStale ||= ["open", "reset", "approval", "status"].includes(name);
  transcript.update(name, event);
});
tick();
