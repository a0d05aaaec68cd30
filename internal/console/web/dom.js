// Pages are built from elements and text nodes, never from markup.

const svgTags = new Set(["svg", "g", "path", "rect", "text", "tspan", "title"]);

// These could hide or reorder what an approver reads, so each is spelt out.
const invisible = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

const visible = (text) => String(text).replaceAll("\r\n", "\n").replace(invisible, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

// h("a.button", {href}, "Text") makes an element. The attributes may be left out, and a child that is false or missing is.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.handlers = [];
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element[name] = value;
      element.handlers.push(name);
    } else if (value === true || (value !== false && value != null)) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.classList.add(...classes.filter(Boolean));
  element.append(...nodesOf(children));
  return element;
}

function nodesOf(children) {
  return children.flat(Infinity).filter((child) => child !== false && child != null && child !== "").map((child) => (child instanceof Node ? child : new Text(visible(child))));
}

// counterpart is the node that next takes the place of. One with a key may be further on.
function counterpart(next, old) {
  const key = next.dataset?.key;
  while (old && (old.nodeName !== next.nodeName || old.dataset?.key !== key)) old = key ? old.nextSibling : null;
  return old;
}

// show keeps the nodes that are the same, and moves none, so that focus, selection, scrolling and what is being typed outlast a refresh.
export function show(parent, ...children) {
  const wanted = nodesOf(children);
  wanted.forEach((next, i) => {
    const old = counterpart(next, parent.childNodes[i]);
    if (!old) return parent.insertBefore(next, parent.childNodes[i]);
    while (parent.childNodes[i] !== old) parent.childNodes[i].remove();
    if (!(old instanceof Text)) refresh(old, next);
    else if (old.data !== next.data) old.data = next.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

// The browser and action() own these.
const keptAttributes = new Set(["open", "aria-busy"]);

function refresh(old, next) {
  // A control that has been used no longer follows its attributes.
  if (old instanceof HTMLInputElement && old.defaultValue !== next.defaultValue) old.value = next.defaultValue;
  if (old instanceof HTMLOptionElement && old.defaultSelected !== next.defaultSelected) old.selected = next.defaultSelected;
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name) && !keptAttributes.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of [...old.handlers, ...next.handlers]) old[name] = next[name];
  old.handlers = next.handlers;
  if (old.type === "checkbox") old.checked = next.checked;
  show(old, [...next.childNodes]);
}
