import { ask, conclude, perform } from "../actions.js";
import { all, call, despite, may } from "../api.js";
import { h } from "../dom.js";
import { link, when } from "../format.js";
import { badge, card, empty, facts, field, heading, select, table } from "../parts.js";
import { planView } from "../plan.js";

const registered = async () => (await all("list_templates", {}, "templates")).templates;

export function list() {
  return async () => {
    const templates = await registered();
    return [
      heading({ title: "Templates", about: "Versioned pipelines that are run with params." }),
      card("", templates.length
        ? table("Templates", templates, [
          ["Template", (t) => h("a", { href: link("templates", t.id, { version: t.stable ? "" : "newest" }) }, t.id)],
          ["Description", (t) => t.description],
          ["Kind", (t) => t.kind],
          ["Status", (t) => badge(t.status)],
          ["Stable", (t) => t.stable, "number"],
          ["Newest", (t) => t.newest, "number"],
        ], (t) => t.id)
        : empty("templates", "No template is registered", "Publish one with ", h("code", "penstock templates register FILE --launch"), ".")),
    ];
  };
}

// Values go as text, which the server reads by the param's type, so no number is rounded here.
function paramField([name, param], i, disabled) {
  const usual = param.default == null || param.secret ? "" : typeof param.default === "string" ? param.default : JSON.stringify(param.default);
  const required = param.required && param.default == null;
  const attributes = { id: `param-${i}`, "data-param": name, "data-key": `${name}/${param.type}`, required, disabled };
  const choices = param.values ?? (param.type === "bool" && ["true", "false"]);
  const numeric = { int: { type: "number", step: 1 }, float: { type: "number", step: "any" } }[param.type];
  const control = choices
    ? select(attributes, [["", usual ? `Default: ${usual}` : "Choose…"], ...choices.map((value) => [value, value])])
    : h("input", { ...attributes, autocomplete: "off", placeholder: usual, ...(param.secret ? { type: "password" } : numeric) });
  return field([name, " ", h("small", [param.type, required && "required", param.secret && "secret"].filter(Boolean).join(", "))], control, param.description);
}

async function run(form, request, rehearsing) {
  const given = [...form.querySelectorAll("[data-param]")].filter((control) => control.value !== "");
  const params = Object.fromEntries(given.map((control) => [control.dataset.param, control.value]));
  if (!rehearsing) return conclude(await despite(call("run_template", { ...request, params }), "run_id"));
  const plan = await despite(call("run_template", { ...request, params, dry_run: true }), "dry_run");
  await ask("Dry run: nothing was changed", planView(plan));
}

export function one(id, filters) {
  const choose = (name, label, choices, chosen) =>
    field(label, select({ id: `choose-${name}`, required: name === "sink", onchange: (event) => (location.hash = link("templates", id, { ...filters, [name]: event.target.value })) }, choices, chosen));
  // It stays at the version that was first shown, so a launch meanwhile cannot change what is run.
  let version = filters.version;
  return async () => {
    const [t, others] = await Promise.all([all("get_template", { id, version }, "config"), registered()]);
    version = t.version;
    const ofKind = (kind) => others.filter((other) => other.kind === kind && other.stable).map((other) => [other.id, other.id]);
    const layers = others.filter((other) => [filters.sink, filters.overlay].includes(other.id));
    const params = Object.entries(Object.assign({}, ...layers.map((layer) => layer.params), t.params));
    const versions = Array.from({ length: t.newest }, (_, i) => t.newest - i).map((n) => [String(n), n === t.stable ? `${n} (stable)` : n]);
    const runs = ["pipeline", "source-template"].includes(t.kind) && may("run_template");
    const request = { id, version, sink: filters.sink, overlay: filters.overlay };
    const onsubmit = (event) => {
      event.preventDefault();
      perform(event.submitter, () => run(event.target, request, event.submitter.name === "rehearse"));
    };
    return [
      heading({ title: id, mark: badge(t.status), about: t.description, back: "templates" }),
      card(runs ? "Run it" : "Params", h("form.stack", { onsubmit },
        h("div.fields",
          choose("version", "Version", versions, String(version)),
          runs && t.kind === "source-template" && choose("sink", "Sink template", [["", "Choose…"], ...ofKind("sink-template")], filters.sink),
          runs && ofKind("deployment").length > 0 && choose("overlay", "Overlay", [["", "None"], ...ofKind("deployment")], filters.overlay)),
        params.length ? h("div.fields", params.map((param, i) => paramField(param, i, !runs))) : h("p.dim", "It takes no params."),
        runs && h("div.row", h("button", { name: "rehearse" }, "Dry run"), h("button.solid.info", { name: "run" }, "Run")))),
      card("", facts(["Kind", t.kind], ["Registered", when(t.created_at)], ["Stable", t.stable], ["Newest", t.newest], ...Object.entries(t.channels ?? {}).map(([name, n]) => [`Channel ${name}`, n]))),
      card("Config", h("pre", t.config)),
    ];
  };
}
