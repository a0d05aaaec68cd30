// The server's routes. Who is signed in decides which of them the pages know of.

const proofKey = "penstock.proof";

export const session = { who: null, onEnd() {} };

export const may = (operation) => operation in session.who.routes;

// A Failure has an envelope's error, and the result that came with it.
export class Failure extends Error {
  constructor(error, result) {
    super(error.message);
    Object.assign(this, { error, result });
  }
}

// A number that JavaScript would round keeps its digits.
const exactly = (_, value, context) =>
  typeof value === "number" && context?.source && String(value) !== context.source && JSON.rawJSON ? JSON.rawJSON(context.source) : value;

async function request(method, path, { body, headers, exact } = {}) {
  let envelope;
  try {
    const response = await fetch(path, { method, body, headers: headers ?? { "Penstock-Session": localStorage.getItem(proofKey) ?? "none" } });
    envelope = JSON.parse(await response.text(), exact ? exactly : undefined);
  } catch {
    const suggestion = method === "GET" ? "Check that it is running. This page keeps trying." : "Check that it is running, and look at what has happened before you try again.";
    throw new Failure({ code: "common.unavailable", message: "The server does not answer.", suggestion });
  }
  if (envelope.error?.code === "trust.token_refused" && session.who) end("Your session has ended. Sign in again.");
  if (!envelope.ok) throw new Failure(envelope.error, envelope.result);
  return envelope.result;
}

export function call(operation, given = {}) {
  if (!session.who || !may(operation)) {
    return Promise.reject(new Failure({ code: "trust.scope_refused", message: "Your role does not allow this.", suggestion: "Ask an admin, or sign in with another token." }));
  }
  const rest = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== "" && value != null));
  const [method, route] = session.who.routes[operation].split(" ");
  const path = route.replace(/\/\{(\w+)\}/g, (_, name) => {
    const value = rest[name];
    delete rest[name];
    return value === undefined ? "" : "/" + encodeURIComponent(value);
  }).slice(1);
  const exact = ["list_dead_letters", "get_change", "get_template"].includes(operation);
  return method === "GET" ? request(method, `${path}?${new URLSearchParams(rest)}`, { exact }) : request(method, path, { body: JSON.stringify(rest) });
}

// all follows the cursor, and joins the pages' lists or texts under key.
export async function all(operation, given, key) {
  const first = await call(operation, given);
  for (let { cursor } = first; cursor; ) {
    const page = await call(operation, { ...given, cursor });
    first[key] = first[key].concat(page[key]);
    cursor = page.cursor;
  }
  return first;
}

// despite gives the result of a call that reports on something that failed.
export const despite = (promise, key) => promise.catch((failure) => (failure.result?.[key] ? failure.result : Promise.reject(failure)));

export async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) throw new Failure({ code: "trust.token_refused", message: "A token is one word, without spaces." });
  const { proof, ...who } = await request("POST", "session", { headers: { Authorization: `Bearer ${token}` } });
  localStorage.setItem(proofKey, proof);
  session.who = who;
}

export async function resume() {
  if (!localStorage.getItem(proofKey)) return;
  try {
    session.who = await request("GET", "session");
  } catch (failure) {
    if (failure.error.code !== "trust.token_refused") throw failure;
    localStorage.removeItem(proofKey);
  }
}

export async function signOut() {
  await request("DELETE", "session");
  end();
}

function end(why) {
  localStorage.removeItem(proofKey);
  session.who = null;
  session.onEnd(why);
}
