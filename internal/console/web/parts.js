// What the pages are made of.

import { h } from "./dom.js";
import { link, words } from "./format.js";

const icons = {
  approvals: "M12 3l8 3v6c0 4.5-3.2 7.8-8 9-4.8-1.2-8-4.5-8-9V6zM8.5 12l2.5 2.5 4.5-5",
  pipelines: "M3 4h6v6H3zM15 14h6v6h-6zM9 7h5a4 4 0 0 1 4 4v3",
  runs: "M3 12h4l3-8 4 16 3-8h4",
  "dead-letters": "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  templates: "M4 4h16v16H4zM4 10h16M10 10v10",
  audit: "M6 3h12v18H6zM9 8h6M9 12h6M9 16h3",
  alert: "M12 4l9.5 16h-19zM12 10v4M12 17v.1",
  info: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 11v5M12 8v.1",
  theme: "M20 14A8.5 8.5 0 1 1 10 4a7 7 0 0 0 10 10z",
};

export const icon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: icons[name] }));

const tones = {
  good: ["running", "completed", "ok", "launched", "create"],
  info: ["scheduled", "queued", "approved", "executing", "started", "update"],
  warn: ["retrying", "pending_approval", "skipped", "deprecated"],
  bad: ["failed", "rejected", "denied", "invalidated", "delete"],
};

const toneOf = (state) => Object.keys(tones).find((tone) => tones[tone].includes(state)) ?? "plain";

export const badge = (state) => h(`span.badge.state.${toneOf(state)}`, words(state));

export const tag = (text, tone = "plain") => h(`span.badge.${tone}`, text);

export function heading({ title, mark, about, back, actions }) {
  document.title = `${title} · Penstock`;
  return h("header.heading",
    h("div",
      back && h("span.crumb", h("a", { href: link(back) }, "← All ", back.replace("-", " "))),
      h("div.row", h("h1", { tabindex: -1 }, title), mark),
      about && h("p.dim", about)),
    h("div.row", actions));
}

export const card = (title, body, aside) => h("section.card", { "data-key": title }, title && h("header", h("h2", title), aside), body);

export const empty = (name, title, ...advice) => h("div.empty", icon(name), h("strong", title), h("p", advice));

const pairs = (selector, entries) =>
  h(selector, entries.filter((entry) => entry && entry[1] !== "" && entry[1] != null).map(([name, value, tone]) => h("div", h("dt", name), h(`dd.${tone || ""}`, value))));

export const tiles = (...entries) => pairs("dl.tiles", entries);

export const facts = (...entries) => pairs("dl.facts", entries);

// table takes columns of [title, cell, class], and leaves out those that are empty in every row.
export function table(name, rows, columns, keyOf) {
  const cells = rows.map((row) => columns.map(([, cell]) => cell(row)));
  const used = (_, i) => cells.some((row) => row[i] || row[i] === 0);
  const shown = columns.filter(used);
  return h("div.scroll", { tabindex: 0, role: "region", "aria-label": name }, h("table",
    h("thead", h("tr", shown.map(([title, , kind]) => h(`th.${kind ?? ""}`, { scope: "col" }, title || h("span.unseen", "Actions"))))),
    h("tbody", cells.map((row, r) => h("tr", { "data-key": keyOf?.(rows[r]) }, row.filter(used).map((cell, i) => h(`td.${shown[i][2] ?? ""}`, { "data-label": shown[i][0] }, cell)))))));
}

export const note = (tone, title, ...more) => h(`div.note.${tone}`, icon(tone === "bad" || tone === "warn" ? "alert" : "info"), h("strong", title), more);

// problem shows a coded error or a finding, with its suggestion.
export function problem(error) {
  if (!error) return null;
  const place = [error.code, error.stream && `stream ${error.stream}`, error.configPath, !error.file && error.line && `line ${error.line}`].filter(Boolean).join(" · ");
  return note(error.severity === "warning" ? "warn" : "bad", error.message, error.suggestion && h("p", error.suggestion), h("code.dim", place));
}

export const problemOf = (failure) => h("div", { role: "alert" }, problem(failure.error ?? { code: "common.internal", message: String(failure), suggestion: "Reload the page, and report it." }));

let fields = 0;

export function field(label, control, hint) {
  control.id ||= `field-${++fields}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h("div.field", { "data-key": control.dataset.key }, h("label", { for: control.id }, label), control, hint && h("small", { id: `${control.id}-hint` }, hint));
}

export const select = (attributes, choices, chosen) =>
  h("select", attributes, choices.map((choice) => {
    const [value, label] = Array.isArray(choice) ? choice : [choice, words(choice)];
    return h("option", { value, selected: value === chosen }, label);
  }));

// filter is a field whose value is kept in the page's address.
export function filter(page, filters, name, label, choices) {
  const attributes = { id: `filter-${name}`, onchange: (event) => (location.hash = link(page, "", { ...filters, cursor: "", [name]: event.target.value.trim() })) };
  return field(label, choices ? select(attributes, [["", "Any"], ...choices], filters[name]) : h("input", { ...attributes, type: "search", placeholder: "Any", value: filters[name] }));
}

export const pager = (page, id, filters, cursor, further = "Older") =>
  (filters.cursor || cursor) && h("div.row",
    filters.cursor && h("a.button", { href: link(page, id, { ...filters, cursor: "" }) }, "First page"),
    cursor && h("a.button", { href: link(page, id, { ...filters, cursor }) }, further));
