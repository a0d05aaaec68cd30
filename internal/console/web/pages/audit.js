import { action, ask } from "../actions.js";
import { call } from "../api.js";
import { h } from "../dom.js";
import { link, number, stamp } from "../format.js";
import { badge, card, empty, filter, heading, note, pager, table } from "../parts.js";

async function verify() {
  const { entries, head } = await call("verify_audit");
  await ask("The audit trail", note("good", `All ${number(entries)} entries are as they were written.`, h("p", "Keep this head elsewhere, to show later that none was removed:"), h("pre", head)));
}

export function list(filters) {
  return async () => {
    const page = await call("list_audit", { principal: filters.principal, action: filters.action, outcome: filters.outcome, cursor: filters.cursor });
    const about = (entry) => {
      const text = entry.target || entry.change_id || entry.run_id;
      return entry.change_id || entry.run_id ? h("a", { href: entry.change_id ? link("approvals", entry.change_id) : link("runs", entry.run_id) }, text) : text;
    };
    return [
      heading({ title: "Audit trail", about: "Every write, refusal and call of a tool, newest first.", actions: action("Verify the chain", verify) }),
      card("", [
        h("div.fields", filter("audit", filters, "principal", "Principal"), filter("audit", filters, "action", "Action"),
          filter("audit", filters, "outcome", "Outcome", ["ok", "failed", "denied", "pending_approval", "started"])),
        page.entries.length ? table("Entries", page.entries, [
          ["Time", (entry) => stamp(entry.at)],
          ["Principal", (entry) => (entry.principal ? [h("a", { href: link("audit", "", { principal: entry.principal }) }, entry.principal), entry.for && ` for ${entry.for}`] : h("span.dim", "unknown"))],
          ["Action", (entry) => h("code", entry.action)],
          ["About", about],
          ["Outcome", (entry) => h("span.row", badge(entry.outcome), entry.code && h("code.dim", entry.code))],
          ["From", (entry) => h("span.dim", [entry.door, entry.address].filter(Boolean).join(" · "))],
        ], (entry) => entry.seq) : empty("audit", "No entry matches", h("a", { href: link("audit") }, "Show the whole trail")),
      ]),
      pager("audit", "", filters, page.cursor),
    ];
  };
}
