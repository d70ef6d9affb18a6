// Fields whose values live in the URL.

import { h } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { el, typed } from "../lib/dom.js";
import { go, hrefWith, route } from "../lib/router.js";

const TYPING_PAUSE_MS = 200;

/**
 * @param {string} label
 * @param {import("preact").ComponentChildren} control
 */
const field = (label, control) => el("label.field", el("span", label), control);

/**
 * @param {string} label
 * @param {string} name
 * @param {string[]} choices
 */
export function choiceFilter(label, name, choices) {
  const value = route.value.query[name] ?? "";
  const options = [...new Set(["", ...choices, value])].map((choice) =>
    el("option", { value: choice }, choice || "Any"),
  );
  const onChange = (/** @type {Event} */ event) => go(hrefWith({ [name]: typed(event) }));
  return field(label, el("select", { name, value, onChange }, options));
}

export function dateFilters() {
  return [field("From", h(Typed, { name: "from", type: "date" })), field("To", h(Typed, { name: "to", type: "date" }))];
}

/**
 * @param {string} label
 * @param {string} name
 */
export const textFilter = (label, name) => field(label, h(Typed, { name, type: "search", placeholder: "Any" }));

/**
 * An input that goes into the URL once typing pauses. Only its first value adds an entry to the history.
 * @param {{ name: string } & import("../lib/dom.js").Attributes} attributes
 */
export function Typed(attributes) {
  const { name } = attributes;
  const inUrl = route.value.query[name] ?? "";
  const [value, setValue] = useState(inUrl);
  useLayoutEffect(() => setValue(inUrl), [inUrl]);
  useEffect(() => {
    if (value === inUrl) return;
    const timer = setTimeout(() => go(hrefWith({ [name]: value }), { replaces: inUrl !== "" }), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [value, inUrl]);
  return el("input", {
    ...attributes,
    value,
    autocomplete: "off",
    onInput: (/** @type {Event} */ event) => setValue(typed(event)),
  });
}
