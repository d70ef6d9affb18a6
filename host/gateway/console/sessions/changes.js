// A session's draft, with merge and discard; or else its last request's changes, with undo.

import { h } from "preact";
import { useState } from "preact/hooks";
import { post, sessionPath } from "../lib/api.js";
import { el, memo } from "../lib/dom.js";
import { counted, isLive, whole } from "../lib/format.js";
import { useAction, usePages } from "../lib/live.js";
import { Confirm, Fold, empty, loaded, problem, showMore, spelt, tag } from "../ui/parts.js";

/** Only the first files start open, and only short ones, so that a large draft opens quickly. */
const OPEN_FILES = 10;
const OPEN_CHARS = 20_000;
const PAUSE_MS = 1000;

/** @param {{ session: Api.Node }} props */
export function Changes({ session: { sessionId, status } }) {
  /** @type {import("../lib/live.js").Pages<Api.FileDiffs>} */
  const diffs = usePages(sessionPath(sessionId, "diffs"), { pauseMs: PAUSE_MS });
  const [leftOut, setLeftOut] = useState(/** @type {string[]} */ ([]));
  const [done, setDone] = useState("");
  const { run, failure } = useAction();
  /**
   * @param {string} action
   * @param {object} [body]
   */
  const act = (action, body) =>
    run(async () => {
      setDone("");
      setDone((await post(sessionPath(sessionId, action), body)).message);
      setLeftOut([]);
      diffs.reload();
    });

  /** @param {Api.FileDiffs} changes */
  const draw = ({ items, draft, summary }) => {
    if (!items.length && !draft)
      return empty("file", "No changes to review", "A draft, or the last request that changed files, is shown here.");
    const chosen = items.map(({ path }) => path).filter((path) => !leftOut.includes(path));
    const isWhole = chosen.length === items.length;
    const isBlocked = isLive(status) || (!isWhole && !chosen.length);
    const merge = () => act("merge", { paths: isWhole ? [] : chosen });
    const actions = draft
      ? [
          h(Confirm, {
            key: "discard",
            label: "Discard",
            question: "Discard this draft?",
            detail: `Its changes to ${summary} are gone for good.`,
            disabled: isLive(status),
            onConfirm: () => act("discard"),
          }),
          el(
            "button.primary",
            { disabled: isBlocked, onClick: merge },
            isWhole ? "Merge" : `Merge ${counted(chosen.length, "file")}`,
          ),
        ]
      : h(Confirm, {
          key: "undo",
          label: "Undo",
          question: "Undo this request?",
          detail: "Its files go back to what they were, apart from any that you have unticked.",
          disabled: isBlocked,
          onConfirm: () => act("undo", { except: leftOut }),
        });
    /** @param {string} path */
    const toggle = (path) =>
      setLeftOut(leftOut.includes(path) ? leftOut.filter((other) => other !== path) : [...leftOut, path]);
    const files = items.map((file, index) =>
      el(
        "li.card.file",
        { key: file.path },
        el("input", {
          type: "checkbox",
          checked: !leftOut.includes(file.path),
          "aria-label": `Include ${file.path}`,
          onChange: () => toggle(file.path),
        }),
        fileFold(file, index < OPEN_FILES),
      ),
    );
    const note = isLive(status)
      ? ". The session is still at work."
      : draft
        ? ". Nothing has changed outside it yet."
        : "";
    return [
      el(
        "div.line.changes-head",
        el("div", el("h2", draft ? "Its draft" : "Its last request that changed files"), el("p.hint", summary, note)),
        el("div.actions", actions),
      ),
      el("ul.stack", files),
    ];
  };
  // The gateway says which session holds a subagent's changes.
  if (diffs.failure?.status === 400) return empty("file", "No changes of its own", diffs.failure.message);
  return [el("p.done", { role: "status" }, done), problem(failure?.message), loaded(diffs, draw), showMore(diffs)];
}

/**
 * @param {Api.FileDiff} file
 * @param {boolean} isEarly
 */
function fileFold({ path, change, added, removed, diff }, isEarly) {
  const counts =
    added !== null && el("span.counts", el("ins", `+${whole(added)}`), el("del", `−${whole(removed ?? 0)}`));
  const body = () =>
    diff === null
      ? el("p.hint.diff-note", "This diff is too long to show. See it with: creel changes")
      : h(Diff, { diff });
  return h(Fold, {
    spec: "file-fold",
    summary: [el("code.path", spelt(path)), tag(change), counts],
    body,
    startsOpen: isEarly && (diff?.length ?? 0) <= OPEN_CHARS,
  });
}

/** A unified diff of one file, with line numbers. */
const Diff = memo((/** @type {{ diff: string }} */ { diff }) => {
  const rows = [];
  let [before, after, isInHunk] = [0, 0, false];
  for (const line of diff.split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [before, after, isInHunk] = [Number(hunk[1]), Number(hunk[2]), true];
    if (line.startsWith("diff --git")) isInHunk = false;
    const kind = isInHunk && { " ": "same", "+": "added", "-": "removed" }[line[0]];
    if (kind) {
      const numbers = [kind === "added" ? "" : before++, kind === "removed" ? "" : after++].map((number) =>
        el("span.number", number),
      );
      rows.push(
        el(`div.${kind}`, numbers, el("span.mark", line[0]), el("code", spelt(line.slice(1).replace(/\r$/, ""), "\t"))),
      );
    } else if (line && !/^(diff --git|--- |\+\+\+ |\w+ file mode 100644)/.test(line)) {
      rows.push(el("div.hunk", spelt(line)));
    }
  }
  return rows.length ? el("div.diff", rows) : el("p.hint.diff-note", "It has no lines to show.");
});
