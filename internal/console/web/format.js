import { h } from "./dom.js";

export const number = (value) => (value == null ? "" : Math.round(value).toLocaleString("en"));

export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

export const words = (name) => name.replaceAll("_", " ");

export function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([least]) => seconds >= least);
  return `${(seconds / size).toLocaleString("en", { maximumFractionDigits: seconds / size < 10 ? 1 : 0 })} ${unit}`;
}

export function bytes(count) {
  if (count == null) return "";
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  return `${(count / 1024 ** power).toLocaleString("en", { maximumFractionDigits: 1 })} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const clock = (at) => new Date(at).toLocaleTimeString("en-GB");

export const stamp = (at) => h("time", { datetime: at }, new Date(at).toLocaleString("sv"));

// when says how long ago, or how soon, with the exact time as a tip.
export function when(at) {
  if (!at) return "";
  const seconds = (Date.parse(at) - Date.now()) / 1000;
  const length = duration(Math.max(Math.round(Math.abs(seconds)), 1)).replace(/\.\d/, "");
  return h("time", { datetime: at, title: new Date(at).toLocaleString() }, Math.abs(seconds) < 5 ? "now" : seconds < 0 ? `${length} ago` : `in ${length}`);
}

export const took = (run) => run.finished_at && duration((Date.parse(run.finished_at) - Date.parse(run.started_at)) / 1000);

// link gives the address of a page, with the filters that have a value.
export function link(page, id, filters = {}) {
  const query = String(new URLSearchParams(Object.entries(filters).filter(([, value]) => value)));
  return `#/${page}${id ? "/" + encodeURIComponent(id) : ""}${query && "?" + query}`;
}
