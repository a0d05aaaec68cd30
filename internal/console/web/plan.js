// A plan: what changes in a pipeline, and what that does to the data.

import { h } from "./dom.js";
import { plural, words } from "./format.js";
import { badge, card, note, problem, tag } from "./parts.js";

const destructive = new Set(["remove_rows", "delete_rows", "drop_slot", "discard_dead_letters"]);
const careful = new Set(["update_rows", "reject_rows", "widen_column", "rename_column", "stop"]);

const targetOf = (effect) => [effect.sink, effect.target ?? effect.stream].filter(Boolean).join(" · ");

// losses says in a line each what the plan would destroy.
export const losses = (plan) => [
  ...(plan.effects ?? []).filter((effect) => destructive.has(effect.action) && effect.rows !== 0).map((effect) => `${targetOf(effect)}: ${effect.message}`),
  ...(plan.changes ?? []).filter((change) => change.destroys).map((change) => `${change.id}: ${change.message ?? words(change.effect)}`),
];

export const lossNote = (plan) => losses(plan).length > 0 && note("bad", "This destroys data", losses(plan).map((loss) => h("p", loss)));

function effectItem(effect) {
  const tone = destructive.has(effect.action) && effect.rows !== 0 ? "bad" : careful.has(effect.action) ? "warn" : "plain";
  return h("li",
    h("div.row", tag(words(effect.action), tone), h("strong", targetOf(effect)), effect.rows != null && h("span.dim", effect.estimated && "about ", plural(effect.rows, "row"))),
    h("p", effect.message),
    effect.values && h("pre", effect.values.join("\n")),
    effect.ddl && h("details", h("summary", "SQL"), h("pre", effect.ddl.join(";\n"))));
}

function changeItem(change) {
  return h("li",
    h("div.row", badge(change.action), h("strong", change.resource), change.id !== change.resource && h("code", change.id), change.effect !== "in_place" && tag(words(change.effect), change.destroys ? "bad" : "plain")),
    change.message && h("p", change.message),
    change.fields && h("div.diff", change.fields.map((field) => [
      field.old != null && h("del.bad", `${field.key}: ${field.old}`),
      field.new != null && h("ins.good", `${field.key}: ${field.new}`),
    ])));
}

export function planView(plan) {
  const effects = [...(plan.effects ?? [])].sort((a, b) => destructive.has(b.action) - destructive.has(a.action));
  const unchecked = plan.skipped ?? [];
  return h("div.stack",
    lossNote(plan),
    plan.truncated && note("warn", "This plan is too long to be shown whole", h("p", "It may do more than is listed here. Read its config.")),
    unchecked.map((part) => note("warn", `Not checked: ${part.part}`, h("p", part.message))),
    (plan.findings ?? []).map(problem),
    card("Effect on the data", effects.length ? h("ul.items", effects.map(effectItem)) : h("p.dim", unchecked.length ? "Not known." : "None was found.")),
    plan.changes?.length > 0 && card("Changes", h("ul.items", plan.changes.map(changeItem))));
}
