// A pipeline's boxes, from left to right or, where that does not fit, from top to bottom.

import { h } from "./dom.js";
import { number } from "./format.js";

const width = 232, padding = 14, lineHeight = 21, between = 56, beside = 16, longest = 28;

const cut = (text, room) => ([...text].length > room ? [...text].slice(0, Math.max(room - 1, 0)).join("") + "…" : text);

const sum = (streams, key) => streams.reduce((total, stream) => total + (stream[key] ?? 0), 0);

// readOnce counts a stream that goes to several sinks as the furthest of them has it.
export function readOnce(streams, key) {
  return [...Map.groupBy(streams, (stream) => `${stream.source}/${stream.name}`).values()].reduce((total, same) => total + Math.max(...same.map((stream) => stream[key] ?? 0)), 0);
}

const streamsOf = (box, streams) => (box.kind === "transforms" ? [] : streams.filter((stream) => (stream[box.kind] ?? "") === (box.id ?? "")));

// Rows are counted where they end, so those that were left out are told at their sink.
function figuresOf(box, own) {
  if (box.kind === "source") return [[readOnce(own, "read"), "read"], [readOnce(own, "rate"), "a second"]];
  if (box.kind === "sink") return [[sum(own, "written"), "written"], [sum(own, "filtered"), "filtered out"], [sum(own, "dead_lettered"), "dead-lettered"]].filter(([count], i) => count || !i);
  return [];
}

function ranksOf(boxes) {
  const ranks = boxes.map(() => 0);
  for (let round = 0; round < 5; round++) {
    boxes.forEach((box, i) => box.to.forEach((next) => (ranks[next] = Math.max(ranks[next], ranks[i] + 1))));
  }
  const last = Math.max(...ranks);
  return ranks.map((rank, i) => (boxes[i].kind === "sink" ? last : rank));
}

// groupsOf gives the nodes of each rank, each near those that feed it. An edge that passes a rank gets a node without a box there, so that it crosses none.
function groupsOf(nodes, ranks) {
  const groups = Array.from({ length: Math.max(...ranks) + 1 }, (_, rank) => nodes.filter((_, i) => ranks[i] === rank));
  nodes.forEach((node, i) => node.box.to.forEach((to) => {
    let from = node;
    for (let rank = ranks[i] + 1; rank < ranks[to]; rank++) groups[rank].push((from = { height: 0, from: [from] }));
    nodes[to].from.push(from);
  }));
  for (const group of groups) {
    const middle = (node) => sum(node.from, "order") / (node.from.length || 1);
    group.sort((a, b) => middle(a) - middle(b)).forEach((node, i) => (node.order = (i + 0.5) / group.length));
  }
  return groups;
}

// place gives each node its x and y, and the points at which rows enter and leave it. It returns the size of the whole.
function place(groups, across) {
  const breadth = (node) => (across || !node.box ? node.height : width);
  const spanOf = (group) => group.reduce((total, node) => total + breadth(node) + beside, -beside);
  const span = Math.max(...groups.map(spanOf));
  const point = (along, offset) => (across ? [along, offset] : [offset, along]);
  let along = 1;
  for (const group of groups) {
    const depth = across ? width : Math.max(...group.map((node) => node.height), 0);
    let offset = 1 + (span - spanOf(group)) / 2;
    for (const node of group) {
      [node.x, node.y] = point(along, offset);
      [node.enter, node.leave] = [along, along + depth].map((at) => point(at, offset + breadth(node) / 2));
      offset += breadth(node) + beside;
    }
    along += depth + between;
  }
  return point(along - between + 1, span + 2);
}

// An edge starts where rows enter its node, behind the box if there is one.
function edge({ enter, leave: [x1, y1] }, { enter: [x2, y2] }, across) {
  const bend = across ? `${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2}` : `${x1} ${(y1 + y2) / 2} ${x2} ${(y1 + y2) / 2}`;
  return h("path", { d: `M${enter.join(" ")}L${x1} ${y1}C${bend} ${x2} ${y2}` });
}

function isBlamed(box, own, streams) {
  if (box.kind === "transforms") return streams.some(({ error }) => error?.configPath?.startsWith(`${box.path}/`));
  const other = box.kind === "sink" ? "source." : "sink.";
  return own.some(({ error }) => error && !error.code.startsWith(other) && !error.configPath?.includes("/transforms/"));
}

function boxView({ box, blamed, figures, x, y, height }) {
  let top = padding + 10;
  const line = (kind, ...parts) => h(`text.${kind}`, { x: padding, y: (top += lineHeight) - lineHeight }, parts);
  const tone = blamed ? "bad" : box.kind === "transforms" ? "" : "end";
  return h(`g.${tone}`, { transform: `translate(${x} ${y})` },
    h("rect", { width, height, rx: 10 }),
    line("kind", cut([box.kind.toUpperCase(), box.id].filter(Boolean).join(" · "), longest)),
    box.lines.map(({ type, detail }) => line("", h("title", `${type} ${detail ?? ""}`), h("tspan.type", cut(type, longest)), detail && h("tspan.detail", { dx: 7 }, cut(detail, longest - 2 - type.length)))),
    figures.map(([count, what]) => line("", h("tspan.figure", number(count)), " ", what)));
}

export function drawing(given, streams, flowing, room) {
  const boxes = given.map((box) => ({ ...box, to: box.to.filter((next) => next < given.length) }));
  const nodes = boxes.map((box) => {
    const own = streamsOf(box, streams), figures = figuresOf(box, own);
    return { box, figures, from: [], blamed: isBlamed(box, own, streams), height: 2 * padding - 6 + lineHeight * (1 + box.lines.length + figures.length) };
  });
  const groups = groupsOf(nodes, ranksOf(boxes));
  const across = place(groups, true)[0] * 0.8 <= room;
  const size = place(groups, across);
  const scale = Math.min(Math.max(room / size[0], 0.65), 1);
  return h("div.scroll", { tabindex: 0, role: "region", "aria-label": "Sources, transforms and sinks" },
    h("svg.drawing", { viewBox: `0 0 ${size.join(" ")}`, width: size[0] * scale, height: size[1] * scale },
      h(`g.${flowing ? "flowing" : ""}`, groups.flat().map((node) => node.from.map((from) => edge(from, node, across)))),
      nodes.map(boxView)));
}
