// What a call touched and what was refused, as the audit log has it.

import { el } from "../lib/dom.js";
import { counted, duration } from "../lib/format.js";
import { sessionHref } from "../lib/router.js";
import { chips, copyButton, facts, spelt } from "./parts.js";

/** @param {Api.AuditRecord} record */
export function effects({ read, written, requests, programs, dropped, plugin, micros }) {
  return facts([
    ["Read", read && chips(read)],
    ["Wrote", written && chips(written)],
    ["Requests", requests && chips(requests)],
    ["Programs", programs && chips(programs)],
    ["Not listed", dropped ? counted(dropped, "more effect") : null],
    ["Took", micros > 0 && `${duration(micros / 1000)}${plugin ? ` in the plugin ${plugin}` : ""}`],
  ]);
}

/**
 * With a `session`, it links to that session's verdict as it is now.
 * @param {Partial<Api.Refusal>} refusal
 * @param {string | null} [session]
 */
export function refusal({ tried = "", layer = "", reason = "", fix }, session) {
  const again = session && el("a", { href: sessionHref([session, "access"], { ask: tried }) }, "Ask the gate now");
  return el(
    "div.refusal",
    facts([
      ["Tried", [el("code", spelt(tried)), " ", again]],
      ["Refused by", spelt(layer)],
      ["Because", spelt(reason)],
      [
        "To allow it",
        fix?.startsWith("creel ")
          ? el("span.fix", el("code", spelt(fix)), copyButton(fix))
          : spelt(fix ?? "No grant lifts this."),
      ],
    ]),
  );
}

/** @param {Api.AuditRecord} record */
export const refusals = (record) =>
  record.refusals?.map((refused) => refusal(refused, record.place?.sessionId ?? record.sessionKey));
