// The frame around the pages: signing in, the menu, and keeping the page that is open up to date.

import { action, toasts } from "./actions.js";
import { may, resume, session, signIn, signOut } from "./api.js";
import { h, show } from "./dom.js";
import { link } from "./format.js";
import * as approvals from "./pages/approvals.js";
import * as audit from "./pages/audit.js";
import * as letters from "./pages/letters.js";
import * as pipelines from "./pages/pipelines.js";
import * as runs from "./pages/runs.js";
import * as templates from "./pages/templates.js";
import { card, empty, field, heading, icon, note, problemOf } from "./parts.js";

// Each has list(filters) and perhaps one(id, filters), which return a function that loads the page and draws it.
const sections = [
  { path: "pipelines", label: "Pipelines", needs: "inspect", ...pipelines },
  { path: "approvals", label: "Approvals", needs: "list_changes", ...approvals },
  { path: "runs", label: "Runs", needs: "list_runs", ...runs },
  { path: "dead-letters", label: "Dead letters", needs: "list_dead_letters", ...letters },
  { path: "templates", label: "Templates", needs: "list_templates", ...templates },
  { path: "audit", label: "Audit", needs: "list_audit", ...audit },
];

const pause = 2000, themeKey = "penstock.theme";
const root = document.documentElement, menu = h("nav", { "aria-label": "Sections" }), main = h("main");
let page = null, pending = 0;

const brand = () => h("div.brand", h("img", { src: "console/mark.svg", alt: "", width: 26, height: 26 }), "Penstock");

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(themeKey, (root.dataset.theme = dark ? "light" : "dark"));
}

function showGate(why) {
  page = null;
  document.title = "Sign in · Penstock";
  const token = h("input", { type: "password", required: true, autocomplete: "current-password" }), said = h("div", why);
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(token.value.trim()).then(showShell, (failure) => said.replaceChildren(failure.error?.code === "trust.token_refused"
      ? h("div", { role: "alert" }, note("bad", "This server does not know that token."))
      : problemOf(failure)));
  };
  document.body.replaceChildren(h("main.gate", card("", h("form.stack", { onsubmit }, brand(), h("h1", "Sign in"), said,
    field("Token", token, ["Your own, or the one in ", h("code", ".penstock/token"), " in the server's workspace."]),
    h("button.solid.info", "Sign in")))));
  token.focus();
}

function showShell() {
  const { name, role, tenant, version } = session.who;
  document.body.replaceChildren(
    h("button.skip", { onclick: () => main.querySelector("h1")?.focus() }, "Skip to the page"),
    h("div.shell",
      h("header.side", brand(), menu, h("div.account",
        h("p", { title: `Penstock ${version}` }, h("strong", name), h("br"), h("span.dim", role, tenant && ` of ${tenant}`)),
        h("div.row", h("button.small", { onclick: switchTheme, "aria-label": "Switch between light and dark" }, icon("theme")), action("Sign out", signOut, { style: "small" })))),
      main),
    toasts);
  navigate();
}

function showMenu() {
  show(menu, sections.filter(({ needs }) => may(needs)).map(({ path, label }) =>
    h("a", { href: link(path), "aria-current": path === page.path && "page" }, icon(path), label, path === "approvals" && pending > 0 && h("span.count", pending, h("span.unseen", " waiting")))));
}

function navigate() {
  if (!session.who) return;
  const address = new URL(location.hash.replace(/^#\/*/, ""), "https://page.invalid/"), filters = Object.fromEntries(address.searchParams);
  const [path, id] = address.pathname.slice(1).split("/"), section = sections.find((s) => s.path === (path || "pipelines"));
  const lost = async () => [heading({ title: "No such page" }), card("", empty("info", "There is nothing at this address", h("a", { href: link("pipelines") }, "Go to the pipelines")))];
  let load = lost;
  try {
    load = (id ? section?.one?.(decodeURIComponent(id), filters) : section?.list(filters)) ?? lost;
  } catch {
    // The id is not spelt as an address can be.
  }
  const arrived = page?.place !== address.pathname || filters.cursor;
  if (arrived) main.replaceChildren(h("div.stack", h("p.loading", "Loading…")));
  document.querySelector("dialog")?.close();
  page = { path: section?.path, label: section?.label, place: address.pathname, load, arrived };
  showMenu();
  update(page);
}

// update shows only the latest answer. After a failure the page keeps what it had, under a notice.
async function update(own) {
  clearTimeout(own.timer);
  const turn = (own.turn = Symbol());
  let trouble;
  const [content, waiting] = await Promise.all([own.load().catch((failure) => void (trouble = problemOf(failure))), approvals.waiting().catch(() => null)]);
  if (own !== page || turn !== own.turn) return;
  const view = main.firstChild, focused = main.contains(document.activeElement) && document.activeElement;
  if (content) {
    show(view, content);
    own.drawn = true;
  } else if (!own.drawn) {
    show(view, heading({ title: own.label ?? "Penstock", back: own.place.lastIndexOf("/") > 0 && own.path }), trouble);
  }
  main.querySelector(".stale")?.remove();
  if (trouble && own.drawn) main.append(h("div.stale", trouble));
  pending = waiting?.length ?? pending;
  showMenu();
  if (own.arrived) {
    own.arrived = false;
    scrollTo(0, 0);
    view.querySelector("h1")?.focus();
  } else if (focused && !focused.isConnected) {
    view.querySelector("h1")?.focus({ preventScroll: true });
  }
  own.timer = setTimeout(() => own === page && !document.hidden && update(own), pause);
}

// A link may bring a token, as the demo's does. It leaves the address at once, and replaces no session.
async function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) history.replaceState(null, "", location.pathname);
  try {
    await resume();
    if (token && !session.who) await signIn(token);
    session.who ? showShell() : showGate();
  } catch (failure) {
    showGate(problemOf(failure));
  }
}

if (localStorage.getItem(themeKey)) root.dataset.theme = localStorage.getItem(themeKey);
session.onEnd = (why) => showGate(why && note("info", why));
addEventListener("hashchange", () => (location.hash.startsWith("#token=") ? start() : navigate()));
matchMedia("(max-width: 760px)").addEventListener("change", () => dispatchEvent(new Event("changed")));
for (const event of ["changed", "visibilitychange"]) addEventListener(event, () => page && !document.hidden && update(page));
start();
