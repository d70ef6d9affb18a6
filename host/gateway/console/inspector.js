// What one session was asked to do, and all that it can reach.

import { $, chips, el, facts, nameOf } from "./dom.js";

/**
 * @typedef {{ layer: string, read: string[] | null, write: string[] | null, net: string[] | null,
 *   secrets: string[] | null, programs: string[] | null, hidden: string[], readOnly: string[] }} Layer
 * @typedef {{ tools: string[], mounts: { guest: string, host: string, access: string }[], layers: Layer[],
 *   limits: string, programs: string[], programLimits?: string, outsideAgents: string[], confinedAgents: string[] }} Reach
 */

let shown = "";

/**
 * @param {import("./api.js").Session | undefined} node
 * @param {Reach | null} reach
 */
export function render(node, reach) {
  // Redrawing would fold the layers, and take the focus from them.
  const now = JSON.stringify([node?.sessionKey, node?.task, node?.model, node?.error, reach]);
  if (now === shown) return;
  shown = now;
  if (!node || !reach) return $("inspector").replaceChildren(el("p.hint", "Subagents appear here as they are spawned."));
  const narrowest = (/** @type {(layer: Layer) => string[] | null} */ listOf) => {
    const opinions = reach.layers.map(listOf).filter((list) => list !== null);
    return opinions.some((opinion) => !opinion.length) ? [] : (opinions.at(-1) ?? []);
  };
  const mayWrite = (/** @type {string} */ path) => path === "/tmp" || reach.tools.some((tool) => ["write", "edit", "apply_patch"].includes(tool));
  $("inspector").replaceChildren(
    el("h2", `Grants of ${nameOf(node)}`),
    facts([
      ["Task", node.task],
      ["Error", node.error],
      ["Model", node.model],
      ["Tools", chips(reach.tools)],
      ["Reads", chips(narrowest(({ read, write }) => read && [...new Set([...read, ...(write ?? [])])]))],
      ["Writes", chips(narrowest((layer) => layer.write).filter(mayWrite))],
      ["Network", chips(narrowest((layer) => layer.net))],
      ["Secrets", chips(narrowest((layer) => layer.secrets))],
      ["Programs", chips(reach.programs)],
      ["Each call", reach.limits],
      ["With programs", reach.programLimits],
      ["Confined agents", reach.confinedAgents.length > 0 && chips(reach.confinedAgents)],
      ["Unsandboxed", reach.outsideAgents.length > 0 && chips(reach.outsideAgents)],
    ]),
    el("p.hint", "That is the most that it may have: each of these layers must allow a call too."),
    ...reach.layers.map(layer),
  );
}

/** @param {Layer} limits */
function layer({ layer, read, write, net, secrets, programs, hidden, readOnly }) {
  const lists = facts([
    ["Reads", read && chips(read)],
    ["Writes", write && chips(write)],
    ["Hidden", hidden.length > 0 && chips(hidden)],
    ["Read-only", readOnly.length > 0 && chips(readOnly)],
    ["Network", net && chips(net)],
    ["Secrets", secrets && chips(secrets)],
    ["Programs", programs && chips(programs)],
  ]);
  return el("details.layer", el("summary", layer), lists.children.length ? lists : el("p.hint", "It limits only tools."));
}
