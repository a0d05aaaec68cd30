import { h } from "./dom.js";
import { clock } from "./format.js";
import { card } from "./parts.js";

const shortest = 60_000;

// ceiling is the next of 1, 2, 4, 6, 8 times a power of ten.
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].find((step) => step * power >= value) * power;
}

// chart draws the points' values under key, with a gap where one is not known.
export function chart(title, points, key, spell, tone, whyEmpty) {
  const known = points.filter((point) => point[key] != null);
  if (!known.length) return card(title, h("p.empty", whyEmpty));
  const end = Date.parse(points.at(-1).at), start = Math.min(Date.parse(points[0].at), end - shortest);
  const most = Math.max(...known.map((point) => point[key])), top = ceiling(Math.max(most, 1));
  const x = (point) => ((Date.parse(point.at) - start) / (end - start)) * 100, y = (point) => 100 - (point[key] / top) * 100;
  const stretches = [[]];
  for (const point of points) point[key] == null ? stretches.push([]) : stretches.at(-1).push(point);
  const lines = stretches.filter((stretch) => stretch.length).map((stretch) => {
    const d = `M${x(stretch[0])} ${y(stretch[0])}` + stretch.map((point) => `L${x(point)} ${y(point)}`).join("");
    return [h("path.area", { d: `${d}V100H${x(stretch[0])}Z` }), h("path", { d })];
  });
  const step = points.length > 1 ? x(points[1]) - x(points[0]) : 5, latest = spell(known.at(-1)[key]);
  return card(title, h(`figure.chart.${tone}`,
    h("div.scale", { "aria-hidden": "true" }, [top, top / 2, 0].map((value) => h("span", value ? spell(value) : "0"))),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${latest} now, and at most ${spell(most)}` },
      h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }), lines,
      known.map((point) => h("rect", { x: Math.max(x(point) - step / 2, 0), width: step, height: 100 }, h("title", `${clock(point.at)}: ${spell(point[key])}`)))),
    h("div.times", { "aria-hidden": "true" }, h("span", clock(start)), h("span", clock(end)))),
  h("strong", latest));
}
