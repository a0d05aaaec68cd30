// Asking, doing, and saying how it went.

import { h } from "./dom.js";
import { link } from "./format.js";
import { problemOf } from "./parts.js";

export const toasts = h("div.toasts", { role: "status" });

export function toast(text) {
  const shown = toasts.appendChild(h("p", text));
  setTimeout(() => shown.remove(), 5000);
}

// ask resolves to whether the person agreed. Without a verb there is nothing to agree to.
export function ask(title, body, verb, tone = "info") {
  const dialog = h("dialog", { "aria-label": title }, h("div.stack", h("h2", title), body, h("div.row",
    h("button", { autofocus: true, onclick: () => dialog.close() }, verb ? "Cancel" : "Close"),
    verb && h(`button.solid.${tone}`, { onclick: () => dialog.close("yes") }, verb))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

// perform does work once at a time for a button, shows its failure, and has the page look again.
export async function perform(button, work) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    await work();
  } catch (failure) {
    if (failure.error?.code !== "trust.token_refused") ask("That did not work", problemOf(failure));
  } finally {
    button.ariaBusy = null;
    dispatchEvent(new Event("changed"));
  }
}

export const action = (label, work, { style = "", ...attributes } = {}) =>
  h(`button.${style}`, { type: "button", "data-key": label, ...attributes, onclick: (event) => perform(event.currentTarget, work) }, label);

// conclude goes to the change request or the run that a write has become, or else says that it is done.
export function conclude(result, done) {
  if (result.state === "pending_approval") {
    toast("Nothing has changed yet. Another admin must approve it.");
    location.hash = link("approvals", result.change_id);
  } else if (done) {
    toast(done);
  } else {
    location.hash = link("runs", result.run_id);
  }
}
