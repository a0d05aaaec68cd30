import { action, ask, conclude } from "../actions.js";
import { call, despite, may } from "../api.js";
import { h } from "../dom.js";
import { bytes, clock, duration, link, number, stamp, took, when, words } from "../format.js";
import { badge, card, empty, facts, filter, heading, pager, problem, table, tiles } from "../parts.js";

export const streamTable = (streams) => table("Streams", streams, [
  ["Stream", (s) => h("strong", s.name, s.sink && ` → ${s.sink}`)],
  ["State", (s) => badge(s.state)],
  ["Delivery", (s) => [s.write, h("span.dim", `, ${words(s.guarantee)}`)]],
  ["Read", (s) => number(s.read), "number"],
  ["Written", (s) => number(s.written), "number"],
  ["Filtered", (s) => number(s.filtered), "number"],
  ["Dead", (s) => number(s.dead_lettered), "number"],
  ["Lag", (s) => duration(s.lag_seconds), "number"],
  ["Retained WAL", (s) => bytes(s.retained_wal_bytes), "number"],
]);

export function list(filters) {
  return async () => {
    const page = await call("list_runs", { pipeline: filters.pipeline, state: filters.state, cursor: filters.cursor });
    const none = filters.pipeline || filters.state
      ? empty("runs", "No run matches", h("a", { href: link("runs") }, "Show all runs"))
      : empty("runs", "Nothing has run yet", "Each run of a pipeline or a template is listed here, with its counts and its log.");
    return [
      heading({ title: "Runs", about: "Newest first." }),
      card("", [
        h("div.fields", filter("runs", filters, "pipeline", "Pipeline"), filter("runs", filters, "state", "State", ["queued", "running", "completed", "failed", "cancelled"])),
        page.runs.length ? table("Runs", page.runs, [
          ["Pipeline", (run) => h("a", { href: link("runs", run.run_id) }, run.pipeline)],
          ["State", (run) => badge(run.state)],
          ["Error", (run) => run.state === "failed" && h("code", run.error.code)],
          ["Started", (run) => when(run.started_at)],
          ["Took", took, "number"],
          ["Read", (run) => number(run.summary.read), "number"],
          ["Written", (run) => number(run.summary.written), "number"],
          ["Dead", (run) => number(run.summary.dead_lettered), "number"],
        ], (run) => run.run_id) : none,
      ]),
      pager("runs", "", filters, page.cursor),
    ];
  };
}

async function cancel(run) {
  if (await ask(`Cancel this run of ${run.pipeline}?`, h("p", "What it has not committed is discarded."), "Cancel the run", "bad")) {
    conclude(await despite(call("cancel_run", { run_id: run.run_id }), "run_id"), "Cancelled.");
  }
}

export function one(id, filters) {
  return async () => {
    const run = await despite(call("get_run", { run_id: id, wait: 0, cursor: filters.cursor }), "run_id");
    const { read, written, filtered, dead_lettered: dead } = run.summary;
    const streamErrors = run.streams.map((stream) => stream.error).filter((error) => error && error.message !== run.error?.message);
    return [
      heading({
        title: `Run of ${run.pipeline}`, mark: badge(run.state), back: "runs",
        actions: [
          run.revision && h("a.button", { href: link("pipelines", run.pipeline) }, "Pipeline"),
          dead > 0 && h("a.button", { href: link("dead-letters", run.pipeline) }, "Dead letters"),
          !run.finished_at && may("cancel_run") && action("Cancel", () => cancel(run)),
        ],
      }),
      h("div.stack.tight", [run.error && { ...run.error, severity: run.state === "cancelled" ? "warning" : "error" }, ...streamErrors, ...run.findings].map(problem)),
      tiles(["Read", number(read)], ["Written", number(written)], ["Filtered", number(filtered)], ["Dead-lettered", number(dead), dead && "warn"]),
      card("", facts(["Started", stamp(run.started_at)], ["Took", took(run)], ["Revision", run.revision], ["Run", h("code", run.run_id)])),
      run.streams.length > 0 && card("Streams", [streamTable(run.streams), pager("runs", id, filters, run.cursor, "More streams")]),
      card("Log", run.log?.length
        ? h("dl.log", run.log.map((line) => [h("dt", clock(line.at)), h(`dd.${line.code ? "warn" : ""}`, line.message)]))
        : h("p.dim", "It has logged nothing.")),
    ];
  };
}
