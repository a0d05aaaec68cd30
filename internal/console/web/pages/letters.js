import { action, ask, conclude } from "../actions.js";
import { all, call, despite, may } from "../api.js";
import { h } from "../dom.js";
import { link, number, plural, when } from "../format.js";
import { card, empty, heading, note, pager, table, tag } from "../parts.js";

const totalOf = (counts) => Object.values(counts ?? {}).reduce((sum, count) => sum + count, 0);

const causesOf = (counts) => h("span.row", Object.entries(counts).map(([code, count]) => tag(`${code} × ${number(count)}`, "warn")));

export function list() {
  return async () => {
    const found = (await all("count_dead_letters", {}, "pipelines")).pipelines;
    return [
      heading({ title: "Dead letters", about: "Rows that could not be read, transformed or written." }),
      card("", found.length
        ? table("Pipelines with dead letters", found, [
          ["Pipeline", (p) => h("a", { href: link("dead-letters", p.pipeline) }, p.pipeline)],
          ["Causes", (p) => causesOf(p.counts)],
          ["Waiting", (p) => number(totalOf(p.counts)), "number"],
        ], (p) => p.pipeline)
        : empty("dead-letters", "No row is waiting", "A pipeline with ", h("code", "dlq"), " keeps each row that it cannot deliver here, and goes on with the rest.")),
    ];
  };
}

function letterItem(letter, chosen) {
  const place = [letter.stream, letter.sink && `to ${letter.sink}`, letter.transform ? `at ${letter.transform}` : `at the ${letter.stage}`, letter.op].filter(Boolean).join(" · ");
  const toggle = (event) => {
    chosen[event.target.checked ? "add" : "delete"](letter.id);
    dispatchEvent(new Event("changed"));
  };
  return h("li", { "data-key": letter.id },
    h("div.row",
      h("label.row", may("replay_dead_letters") && h("input", { type: "checkbox", checked: chosen.has(letter.id), onchange: toggle }), h("strong", letter.id)),
      tag(letter.code, "warn"), letter.unconfirmed && tag("unconfirmed"), h("span.dim", place, " · ", when(letter.at))),
    h("p", letter.message, letter.suggestion && h("span.dim", " — ", letter.suggestion)),
    letter.not_replayed && note("warn", "A replay of all leaves it out", h("p", letter.not_replayed)),
    (letter.row ?? letter.text) && h("pre", letter.before && `before: ${JSON.stringify(letter.before)}\n`, letter.text ?? JSON.stringify(letter.row)));
}

export function one(pipeline, filters) {
  const chosen = new Set();
  async function replay() {
    conclude(await despite(call("replay_dead_letters", { pipeline, ids: chosen.size ? [...chosen] : null }), "run_id"));
  }
  async function discard() {
    const ids = [...chosen];
    if (await ask(`Discard ${plural(ids.length, "dead letter")}?`, h("p", "Their rows will never reach the sink. This cannot be undone."), "Discard", "bad")) {
      conclude(await call("discard_dead_letters", { pipeline, ids }), "Discarded.");
      chosen.clear();
    }
  }
  return async () => {
    const page = await call("list_dead_letters", { pipeline, cursor: filters.cursor });
    const total = totalOf(page.counts);
    return [
      heading({
        title: `Dead letters of ${pipeline}`, back: "dead-letters", about: total > 0 && "Mend the pipeline or the sink, then replay them. A row that fails again stays here.",
        actions: total > 0 && [
          may("discard_dead_letters") && action("Discard", discard, { disabled: !chosen.size }),
          may("replay_dead_letters") && action(chosen.size ? `Replay ${chosen.size}` : "Replay all", replay, { style: "solid.info" }),
        ],
      }),
      total
        ? card(`${number(total)} waiting`, h("ul.items", page.dead_letters.map((letter) => letterItem(letter, chosen))), causesOf(page.counts))
        : card("", empty("dead-letters", "No row is waiting", "No dead letter is kept under this name.")),
      pager("dead-letters", pipeline, filters, page.cursor, "Next"),
    ];
  };
}
