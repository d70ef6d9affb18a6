// The frame around every view: signing in, navigation, and the state of the connection.

import { h, render } from "preact";
import { useEffect, useErrorBoundary, useLayoutEffect } from "preact/hooks";
import { account, signOut } from "./lib/api.js";
import { el } from "./lib/dom.js";
import { follow, link } from "./lib/events.js";
import { counted, recent } from "./lib/format.js";
import { isPoll, useLive } from "./lib/live.js";
import { href, readLocation, route } from "./lib/router.js";
import { useShared } from "./lib/shared.js";
import { Sessions } from "./sessions/sessions.js";
import { forgetAllUnsent } from "./sessions/unsent.js";
import { icon } from "./ui/icon.js";
import { empty, iconButton, page, problem } from "./ui/parts.js";
import { Audit } from "./views/audit.js";
import { Cost } from "./views/cost.js";
import { Inbox } from "./views/inbox.js";
import { Plugins } from "./views/plugins.js";
import { Schedules } from "./views/schedules.js";
import { SignIn } from "./views/sign-in.js";

/**
 * What every view is given.
 * @typedef {import("./lib/router.js").Route & { agents: Api.Agent[], questions: Api.Question[] }} ViewProps
 * @typedef {import("preact").FunctionComponent<ViewProps>} View
 */

/** @type {{ path: string, name: string, symbol: import("./ui/icon.js").IconName, View: View }[]} */
const VIEWS = [
  { path: "sessions", name: "Sessions", symbol: "chat", View: Sessions },
  { path: "inbox", name: "Inbox", symbol: "inbox", View: Inbox },
  { path: "audit", name: "Audit", symbol: "audit", View: Audit },
  { path: "schedules", name: "Schedules", symbol: "clock", View: Schedules },
  { path: "plugins", name: "Plugins", symbol: "plugin", View: Plugins },
  { path: "cost", name: "Cost", symbol: "cost", View: Cost },
];

function App() {
  const { token, problem } = useShared(account);
  return token ? h(Console, { key: token }) : h(SignIn, { cause: problem });
}

function Console() {
  const { path, query } = useShared(route);
  const { state, lostAt } = useShared(link);
  useLayoutEffect(follow, []);
  /** @type {Api.Agent[]} */
  const agents = useLive("agents?limit=1000", { on: isPoll }).data?.items ?? [];
  /** @type {import("./lib/live.js").Live<Api.Question[]>} */
  const approvals = useLive("approvals", { whileHidden: true });
  const questions = approvals.data ?? [];
  const view = VIEWS.find((view) => view.path === path[0]);
  useEffect(() => {
    document.title = `${questions.length ? `(${questions.length}) ` : ""}${view ? `${view.name} · ` : ""}creel`;
  });
  // The link that was followed may have gone with its view.
  useEffect(() => {
    if (!document.activeElement?.matches("#app *") || !document.activeElement.checkVisibility()) focusContent();
  }, [path.join("/")]);

  const lost =
    lostAt && `Offline since ${recent(lostAt)}. What you see is from then, and what you type is kept. Reconnecting…`;
  return el(
    "div.console",
    { "data-link": state },
    el("button.skip", { onClick: focusContent }, "Skip to the content"),
    rail(path[0], questions.length, state),
    el(
      "div.stage",
      lost && el("p.offline", { role: "alert" }, lost),
      problem(approvals.failure?.status ? `The open approvals cannot be read: ${approvals.failure.message}` : null),
      h(Guarded, { key: path[0] }, view ? h(view.View, { path, query, agents, questions }) : notFound()),
    ),
  );
}

/**
 * Keeps a bug in one view from blanking the page.
 * @param {{ children?: import("preact").ComponentChildren }} props
 */
function Guarded({ children }) {
  const [error] = useErrorBoundary(reportError);
  return error
    ? page("Something went wrong", null, problem(`The console met a bug of its own: ${error}. Reload the page.`))
    : children;
}

const notFound = () => page("Not found", null, empty("search", "The console has no such page"));

const focusContent = () => document.getElementById("content")?.focus({ preventScroll: true });

/**
 * @param {string} current
 * @param {number} waiting How many questions are open.
 * @param {string} state
 */
function rail(current, waiting, state) {
  const links = VIEWS.map(({ path, name, symbol }) => {
    const count = path === "inbox" && waiting > 0 && el("span.count", waiting);
    return el(
      "a",
      { href: href([path]), "aria-current": path === current ? "page" : undefined },
      icon(symbol),
      el("span", name),
      count,
    );
  });
  const leave = () => {
    forgetAllUnsent();
    signOut();
  };
  return el(
    "header.rail",
    el("p.brand", el("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), el("span", "creel")),
    el("nav", { "aria-label": "Views" }, links),
    el("p.unseen-text", { role: "status" }, waiting > 0 && `${counted(waiting, "question")} for you in the inbox`),
    el(
      "div.rail-end",
      el("p.link", state),
      iconButton("theme", "Switch between light and dark", { onClick: switchTheme }),
      iconButton("leave", "Sign out", { onClick: leave }),
    ),
  );
}

/** Switching back to the system's theme follows the system again. */
function switchTheme() {
  if (localStorage.getItem("theme")) localStorage.removeItem("theme");
  else localStorage.setItem("theme", matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

applyTheme();
readLocation();
addEventListener("hashchange", readLocation);
render(h(App, null), /** @type {HTMLElement} */ (document.getElementById("app")));
