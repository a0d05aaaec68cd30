import { action, ask, toast } from "../actions.js";
import { all, call, may, session } from "../api.js";
import { h } from "../dom.js";
import { link, when, words } from "../format.js";
import { badge, card, empty, facts, field, heading, note, pager, problem, table, tag } from "../parts.js";
import { losses, lossNote, planView } from "../plan.js";

const verbs = {
  apply: "Change the pipeline", run_pipeline: "Run", run_template: "Run the template", start: "Start", stop: "Stop", cancel_run: "Cancel the run of",
  register_template: "Register the template", release_template: "Release the template", replay_dead_letters: "Replay dead letters of",
  discard_dead_letters: "Discard dead letters of", scaffold_connector: "Write the connector", scaffold_processor: "Write the processor",
};

function verbOf({ operation, plan }) {
  if (plan?.arguments?.remove) return "Remove the pipeline";
  if (plan?.changes?.some((change) => change.resource === "pipeline" && change.action === "create")) return "Deploy the pipeline";
  return verbs[operation] ?? words(operation);
}

const titleOf = (change) => `${verbOf(change)} ${change.target ?? ""}`;

// A list has no plans. They never change, so each is asked for once, and a few at a time.
async function addPlans(changes, plans) {
  const missing = changes.filter((change) => !plans.has(change.change_id)).slice(0, 10);
  await Promise.all(missing.map(async ({ change_id }) => plans.set(change_id, (await call("get_change", { change_id }).catch(() => ({}))).plan)));
  for (const change of changes) change.plan = plans.get(change.change_id);
}

export const waiting = async () => (await all("list_changes", { state: "pending_approval" }, "changes")).changes;

const changeTable = (name, changes, ...more) => table(name, changes, [
  ["Request", (change) => [h("a", { href: link("approvals", change.change_id) }, titleOf(change)), change.plan && losses(change.plan).length > 0 && [" ", tag("destroys data", "bad")]]],
  ["Asked by", (change) => change.requester],
  ["Asked", (change) => when(change.created_at)],
  ...more,
], (change) => change.change_id);

export function list(filters) {
  const plans = new Map();
  return async () => {
    const [pending, page] = await Promise.all([waiting(), call("list_changes", { cursor: filters.cursor })]);
    const ended = page.changes.filter((change) => change.state !== "pending_approval");
    await addPlans([...pending, ...ended], plans);
    return [
      heading({ title: "Approvals", about: "Writes that wait for a person. Nothing is changed until one is approved." }),
      card("Waiting", pending.length
        ? changeTable("Waiting", pending, ["Expires", (change) => when(change.expires_at)])
        : empty("approvals", "Nothing waits for approval", "An agent's writes come here when the server runs with ", h("code", "--require-approval"), ".")),
      ended.length > 0 && card("Earlier", changeTable("Earlier", ended, ["State", (change) => badge(change.state)], ["Decided by", (change) => change.decided_by])),
      pager("approvals", "", filters, page.cursor),
    ];
  };
}

async function decide(change, approving) {
  const reason = h("input", { maxlength: 250 });
  const destroys = approving && losses(change.plan).length > 0;
  const body = [
    h("p", approving ? `It is planned again and, if the plan is the same, carried out once, as ${change.requester}.` : "Nothing is changed."),
    approving && lossNote(change.plan),
    field("Reason", reason, `Optional. ${change.requester} sees it.`),
  ];
  const verb = destroys ? "Approve and destroy" : approving ? "Approve" : "Reject";
  if (!(await ask(`${approving ? "Approve" : "Reject"}: ${titleOf(change)}`, body, verb, destroys ? "bad" : "info"))) return;
  await call(approving ? "approve_change" : "reject_change", { change_id: change.change_id, reason: reason.value });
  toast(approving ? "Approved." : "Rejected.");
}

const spelt = (pairs) => Object.entries(pairs ?? {}).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);

export function one(id) {
  return async () => {
    const change = await all("get_change", { change_id: id }, "config");
    const { plan } = change, pending = change.state === "pending_approval";
    const own = change.requester.split(" for ").includes(session.who.name), decides = pending && may("approve_change") && !own;
    const given = [...spelt(plan.arguments), ...spelt(plan.params).map((line) => `param ${line}`), plan.templates && `made of ${plan.templates}`].filter(Boolean);
    const changedPipeline = change.state === "completed" && ["apply", "start", "stop"].includes(change.operation) && !plan.arguments?.remove;
    return [
      heading({
        title: titleOf(change), mark: badge(change.state), back: "approvals",
        actions: [
          decides && [action("Reject", () => decide(change, false)), action("Approve", () => decide(change, true), { style: "solid.info" })],
          pending && own && may("cancel_run") && action("Withdraw", () => call("cancel_run", { run_id: id })),
          change.run_id && h("a.button", { href: link("runs", change.run_id) }, "See the run"),
          changedPipeline && h("a.button", { href: link("pipelines", change.target) }, "See the pipeline"),
        ],
      }),
      pending && !decides && note("info", own ? "You have asked for this, so another admin must decide." : "Only an admin can decide on this."),
      change.state !== "rejected" && problem(change.error),
      (change.findings ?? []).map(problem),
      card("", facts(["Asked by", change.requester], ["Asked", when(change.created_at)], pending && ["Expires", when(change.expires_at)],
        ["Decided by", change.decided_by], ["Decided", when(change.decided_at)], ["Reason", change.reason], ["Operation", h("code", change.operation)])),
      planView(plan),
      given.length > 0 && card("Arguments", h("pre", given.join("\n"))),
      change.config && card("Config", h("pre", change.config)),
    ];
  };
}
