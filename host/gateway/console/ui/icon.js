// Line icons, each one path on a grid of 24.

import { el } from "../lib/dom.js";

const PATHS = {
  alert: "M12 4 3 20h18zM12 10v4M12 17v.1",
  archive: "M4 5h16v4H4zM6 9v10h12V9M10 13h4",
  attach: "M19 11l-7.5 7.5a4.5 4.5 0 0 1-6.4-6.4l8-8a3 3 0 0 1 4.3 4.3l-7.8 7.8a1.5 1.5 0 0 1-2.1-2.1L14.5 7",
  audit: "M12 3 5 6v6c0 4 3 7.5 7 9 4-1.5 7-5 7-9V6zM9 12l2 2 4-4",
  back: "M15 5l-7 7 7 7",
  chat: "M6 5h12a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2h-7l-4 3v-3H6a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  chevron: "M9 6l6 6-6 6",
  clock: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 8v4l3 2",
  close: "M6 6l12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM15 9V4H4v11h5",
  cost: "M5 20v-7M12 20V5M19 20V9",
  down: "M12 5v14M6 13l6 6 6-6",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  filter: "M4 7h16M7 12h10M10 17h4",
  inbox: "M4 13l2.5-8h11l2.5 8v6H4zM4 13h5l1 2.5h4l1-2.5h5",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  play: "M8 5v14l11-7z",
  plugin: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  plus: "M12 5v14M5 12h14",
  retry: "M19 12a7 7 0 1 1-2.5-5.4M17 3v4h-4",
  search: "M11 5a6 6 0 1 0 0 12 6 6 0 0 0 0-12zM20 20l-4.5-4.5",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M6 6h12v12H6z",
  theme: "M20 14.5A8 8 0 0 1 9.5 4a8 8 0 1 0 10.5 10.5z",
  tree: "M6 4v11a2 2 0 0 0 2 2h10M6 9h12",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  el(`svg.icon.icon-${name}`, { viewBox: "0 0 24 24", "aria-hidden": true }, el("path", { d: PATHS[name] }));
