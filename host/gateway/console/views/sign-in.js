// Asks for the gateway's token.

import { useEffect, useRef } from "preact/hooks";
import { signIn } from "../lib/api.js";
import { el, submitting } from "../lib/dom.js";
import { problem } from "../ui/parts.js";

/** @param {{ cause: string }} props Why the last token was not accepted. */
export function SignIn({ cause }) {
  const field = useRef(/** @type {HTMLInputElement | null} */ (null));
  useEffect(() => {
    document.title = "Sign in · creel";
    field.current?.focus();
  }, []);
  return el(
    "main.sign-in",
    el(
      "form.card",
      { onSubmit: submitting(() => signIn(field.current?.value.trim() ?? "")) },
      el("img", { src: "icon.svg", alt: "", width: 40, height: 40 }),
      el("h1", "Sign in to creel"),
      el(
        "p.hint",
        "The token is ",
        el("code", "gateway.auth.token"),
        " in the config, or else in the file ",
        el("code", "gateway-token"),
        " in creel's home.",
      ),
      el(
        "label.field",
        el("span", "Token"),
        el("input", { id: "token", ref: field, type: "password", autocomplete: "off", required: true }),
      ),
      problem(cause),
      el("button.primary", "Sign in"),
    ),
  );
}
