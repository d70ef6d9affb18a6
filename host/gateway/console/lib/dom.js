// Builds virtual nodes. A string only ever becomes a text node, so markup from a model or a tool stays text.

import { Component, h, isValidElement } from "preact";

/** @typedef {{ [name: string]: unknown }} Attributes */

/**
 * @param {string} spec A tag with its classes, such as "p.hint".
 * @param {Attributes | import("preact").ComponentChildren} [first] Its attributes, or else its first child.
 * @param {...import("preact").ComponentChildren} children
 */
export function el(spec, first, ...children) {
  const [tag, ...classes] = spec.split(".");
  const hasAttributes = typeof first === "object" && first !== null && !Array.isArray(first) && !isValidElement(first);
  const attributes = { class: classes.join(" ") || undefined, ...(hasAttributes && first) };
  return h(tag, /** @type {Attributes} */ (attributes), hasAttributes ? children : [first, ...children]);
}

/**
 * A component that is drawn again only when one of its props is another value.
 * @template {object} Props
 * @param {import("preact").FunctionComponent<Props>} draw
 * @returns {import("preact").ComponentClass<Props>}
 */
export function memo(draw) {
  /** @extends {Component<Props>} */
  class Memo extends Component {
    /** @param {Props} next */
    shouldComponentUpdate(next) {
      return Object.entries(next).some(([name, value]) => value !== Reflect.get(this.props, name));
    }

    render() {
      return h(draw, this.props);
    }
  }
  return Memo;
}

/**
 * The value of the field that an event comes from.
 * @param {Event} event
 */
export const typed = (event) => /** @type {HTMLInputElement} */ (event.currentTarget).value;

/**
 * A form's handler, which keeps the browser from sending the form itself.
 * @param {() => unknown} action
 */
export const submitting = (action) => (/** @type {Event} */ event) => {
  event.preventDefault();
  action();
};
