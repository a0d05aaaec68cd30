import { action, ask, conclude } from "../actions.js";
import { all, call, may, session } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { drawing, readOnce } from "../drawing.js";
import { compact, duration, link, number, plural, when } from "../format.js";
import { badge, card, empty, heading, problem, table, tag, tiles } from "../parts.js";
import { losses, planView } from "../plan.js";
import { streamTable } from "./runs.js";

// A try that is due, or under way, is not in the past.
const next = (p) => (Date.parse(p.next_retry ?? p.next_run) < Date.now() ? "now" : when(p.next_retry ?? p.next_run));

const noPipeline = () => (session.who.tenant
  ? empty("pipelines", "No pipeline is deployed for you", "A tenant runs ", h("a", { href: link("templates") }, "templates"), ".")
  : empty("pipelines", "No pipeline is deployed", "Ask an agent to deploy one, or run ", h("code", "penstock pipelines deploy FILE --apply"), "."));

export function list() {
  return async () => {
    const pipelines = (await all("inspect", {}, "pipelines")).pipelines.sort((a, b) => a.healthy - b.healthy);
    const count = (...states) => pipelines.filter((pipeline) => states.includes(pipeline.state)).length;
    const troubled = count("failed", "retrying");
    return [
      heading({ title: "Pipelines", about: "What is deployed on this server." }),
      pipelines.length > 0 && tiles(["Running", count("running")], ["Scheduled", count("scheduled")], ["Need attention", troubled, troubled && "bad"], ["Stopped or done", count("stopped", "completed")]),
      card("", pipelines.length
        ? table("Pipelines", pipelines, [
          ["Pipeline", (p) => h("a", { href: link("pipelines", p.pipeline) }, p.pipeline)],
          ["State", (p) => badge(p.state)],
          ["Last error", (p) => (p.last_error ?? p.needs_resync)?.message],
          ["Next", next],
          ["Lag", (p) => duration(p.lag_seconds), "number"],
          ["Revision", (p) => p.revision, "number"],
        ], (p) => p.pipeline)
        : noPipeline()),
    ];
  };
}

async function stop(pipeline) {
  const body = [h("p", "It commits at its next checkpoint, and goes on from there when it is started again."),
    h("p", "A full read or a snapshot that does not end in time is discarded, and starts over. No row is lost.")];
  if (await ask(`Stop ${pipeline}?`, body, "Stop")) {
    conclude(await call("stop", { pipeline }), "Stopped.");
  }
}

async function goBack(pipeline, revision) {
  const plan = await call("deploy", { pipeline, revision });
  const verb = may("apply") && plan.changes.length > 0 && "Apply";
  const body = plan.changes.length ? planView(plan) : h("p", "It has the same settings as the present one.");
  if (await ask(`Going back to revision ${revision}`, body, verb, losses(plan).length ? "bad" : "info")) {
    conclude(await call("apply", { pipeline, revision, hash: plan.hash }), "Applied.");
  }
}

const revisionTable = (p) => table("Revisions", p.revisions, [
  ["Revision", (r) => h("span.row", h("strong", r.revision), r.revision === p.revision && tag("present", "info"), r.refusal && tag(r.refusal, "bad"))],
  ["Applied", (r) => when(r.created_at)],
  ["", (r) => r.revision !== p.revision && may("deploy") && action("Compare", () => goBack(p.pipeline, r.revision), { style: "small", "aria-label": `Compare revision ${r.revision}` }), "number"],
], (r) => r.revision);

export function one(pipeline) {
  // In a cluster, only the server that runs it has its history. Otherwise this page keeps its own.
  let seen = [];
  return async () => {
    const [p, flow] = await Promise.all([all("inspect", { pipeline }, "streams"), call("get_flow", { pipeline })]);
    const total = (key) => p.streams.reduce((sum, stream) => sum + stream[key], 0);
    const rate = readOnce(p.streams, "rate"), letters = total("dead_letters"), halted = ["stopped", "failed", "completed"].includes(p.state);
    seen = p.state === "running" ? [...seen.slice(-300), { at: new Date().toISOString(), rate, lag_seconds: p.lag_seconds }] : [];
    const elsewhere = !flow.history.slice(-3).some((point) => point.rate || point.lag_seconds != null) && seen.some((point) => point.rate);
    const points = elsewhere ? seen : flow.history;
    const streamErrors = p.streams.flatMap((stream) => [stream.error, ...(stream.drift ?? [])]).filter((error) => error && error.message !== p.last_error?.message);
    return [
      heading({
        title: pipeline, mark: badge(p.state), about: flow.description, back: "pipelines",
        actions: [
          h("a.button", { href: link("runs", "", { pipeline }) }, "Runs"),
          halted && may("start") && action("Start", async () => conclude(await call("start", { pipeline }), "Started."), { style: "solid.info" }),
          !["stopped", "completed"].includes(p.state) && may("stop") && action("Stop", () => stop(pipeline)),
        ],
      }),
      h("div.stack.tight", [p.last_error, ...streamErrors, ...p.findings].map(problem)),
      tiles(["Written in this run", number(total("written"))], p.state === "running" && ["Rows a second", number(rate)], ["Lag", duration(p.lag_seconds)],
        [p.next_retry ? "Next try" : "Next run", next(p)],
        ["Dead letters", letters ? h("a", { href: link("dead-letters", pipeline), "aria-label": plural(letters, "dead letter") }, number(letters)) : "0"]),
      flow.boxes.length > 0 && card("Flow", drawing(flow.boxes, p.streams, rate > 0 && p.state === "running", document.querySelector("main > div").clientWidth - 40)),
      h("div.pair",
        chart("Rows read a second", points, "rate", compact, "info", "Nothing has been read lately."),
        chart("Lag", points, "lag_seconds", duration, "warn", "Lag shows while a read that keeps a position is running.")),
      p.streams.length > 0 && card("Streams", streamTable(p.streams), p.run_id && h("a", { href: link("runs", p.run_id) }, "Latest run and its log")),
      card("Revisions", revisionTable(p)),
      card("Config", h("pre", p.config)),
    ];
  };
}
