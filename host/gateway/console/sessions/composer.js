// The box in which a message is written.

import { useEffect, useRef, useState } from "preact/hooks";
import { Failure, post, sessionPath } from "../lib/api.js";
import { el, submitting, typed } from "../lib/dom.js";
import { useAction } from "../lib/live.js";
import { useShared } from "../lib/shared.js";
import { icon } from "../ui/icon.js";
import { iconButton, problem } from "../ui/parts.js";
import { beginAttempt, confirm, unsentOf } from "./unsent.js";

const MAX_FILES = 8;
/** In base64, and with the text, this fits the gateway's 24 MiB. */
const MAX_FILE_BYTES = 16 << 20;

/** On a touch screen Enter makes a new line, and the keyboard opens only when it is asked for. */
const hasKeyboard = () => !matchMedia("(pointer: coarse)").matches;

/**
 * @param {object} props
 * @param {string} props.name Under which the unsent text is kept.
 * @param {(messageId: string) => string} props.target The session to send to.
 * @param {(sessionKey: string) => void} props.onSent
 * @param {boolean} [props.canSteer]
 * @param {"offered" | "on"} [props.draft] Whether the session may be put into a draft, or is in one.
 * @param {import("preact").ComponentChildren} [props.extra] More controls.
 */
export function Composer({ name, target, onSent, canSteer, draft, extra }) {
  const unsent = unsentOf(name);
  const { text, files } = useShared(unsent);
  const [wantsDraft, setWantsDraft] = useState(false);
  const { run, isBusy, failure } = useAction();
  const field = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  const picker = useRef(/** @type {HTMLInputElement | null} */ (null));
  useEffect(() => {
    if (hasKeyboard() && !document.activeElement?.matches("input, select")) field.current?.focus();
  }, []);

  /** @param {"messages" | "steer"} route */
  const send = (route) =>
    run(async () => {
      const sent = unsent.value;
      if (!sent.text.trim() && !sent.files.length) return;
      checkFiles(sent.files);
      const id = beginAttempt(unsent);
      const body = { id, message: sent.text, draft: wantsDraft, files: await Promise.all(sent.files.map(encoded)) };
      const { sessionKey } = await post(sessionPath(target(id), route), body);
      confirm(unsent, sent);
      setWantsDraft(false);
      onSent(sessionKey);
    });
  /** @param {File[]} files */
  const setFiles = (files) => unsent.set({ ...unsent.value, files });
  /**
   * @param {Event} event
   * @param {FileList | null | undefined} more
   */
  const attach = (event, more) => {
    if (!more?.length) return;
    event.preventDefault();
    setFiles([...files, ...more]);
    if (picker.current) picker.current.value = "";
  };
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard()) return;
    event.preventDefault();
    send(canSteer && (event.ctrlKey || event.metaKey) ? "steer" : "messages");
  };

  const chosen = files.map((file) =>
    el(
      "li.attachment",
      icon("file"),
      el("span.clip", file.name),
      iconButton("close", `Remove ${file.name}`, { onClick: () => setFiles(files.filter((other) => other !== file)) }),
    ),
  );
  const draftSwitch = el(
    "label.switch",
    { title: "Changes to files wait for you to merge them" },
    el("input", {
      type: "checkbox",
      checked: draft === "on" || wantsDraft,
      disabled: draft === "on",
      onChange: () => setWantsDraft(!wantsDraft),
    }),
    "In a draft",
  );
  return el(
    "form.composer",
    {
      onSubmit: submitting(() => send("messages")),
      onDragOver: (/** @type {DragEvent} */ event) =>
        event.dataTransfer?.types.includes("Files") && event.preventDefault(),
      onDrop: (/** @type {DragEvent} */ event) => attach(event, event.dataTransfer?.files),
    },
    problem(
      failure?.status === 0
        ? "No answer came, so the message is still here. Send it again: it will run only once."
        : failure?.message,
    ),
    el(
      "div.composer-box",
      chosen.length > 0 && el("ul.attachments", chosen),
      el("textarea", {
        id: "message",
        ref: field,
        value: text,
        rows: 2,
        "aria-label": "Message",
        placeholder: canSteer ? "Queue a message, or steer this turn" : "Write a message",
        onInput: (/** @type {Event} */ event) => unsent.set({ ...unsent.value, text: typed(event) }),
        onKeyDown,
        // A spreadsheet puts a picture of the copied cells beside their text.
        onPaste: (/** @type {ClipboardEvent} */ event) =>
          event.clipboardData?.getData("text") || attach(event, event.clipboardData?.files),
      }),
      el(
        "div.line",
        iconButton("attach", "Attach files", { onClick: () => picker.current?.click() }),
        el("input", {
          id: "files",
          ref: picker,
          type: "file",
          multiple: true,
          hidden: true,
          onChange: (/** @type {Event} */ event) => attach(event, picker.current?.files),
        }),
        extra,
        draft && draftSwitch,
        el(
          "div.actions",
          canSteer &&
            el(
              "button",
              {
                type: "button",
                title: "Put it into the turn that is under way (Ctrl+Enter)",
                onClick: () => send("steer"),
              },
              "Steer",
            ),
          el("button.primary", { "aria-busy": Boolean(isBusy) }, icon("send"), "Send"),
        ),
      ),
    ),
  );
}

/** @param {File[]} files */
function checkFiles(files) {
  if (files.length > MAX_FILES || files.reduce((sum, file) => sum + file.size, 0) > MAX_FILE_BYTES) {
    throw new Failure("A message may have 8 files, of 16 MiB together. Put more in the workspace.", 413);
  }
}

/**
 * @param {File} file
 * @returns {Promise<{ name: string, data: string }>}
 */
function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: String(reader.result).split(",")[1] ?? "" });
    reader.onerror = () => reject(new Failure(`${file.name} cannot be read. Remove it, and choose it again.`, 400));
    reader.readAsDataURL(file);
  });
}
