// Tokens and cost, turn by turn.

import { fill, h } from "./dom.js";
import { compact, count, dollars } from "./format.js";
import { empty, table } from "./widgets.js";

const MOST_BARS = 80;
const TOKENS = {
  cached: ["Cached input", (usage) => usage.cache_read_tokens],
  input: ["Other input", (usage) => usage.input_tokens - usage.cache_read_tokens],
  output: ["Output", (usage) => usage.output_tokens],
};

const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const used = (responses, valueOf) => sum(responses, ({ usage }) => valueOf(usage));
const isPriced = (responses) => responses.every(({ usage }) => usage.cost_usd !== null);
const costOf = (responses) => used(responses, (usage) => usage.cost_usd);

export function plots(story) {
  const element = h("div.stack");

  function update() {
    const { responses } = story;
    if (!responses.length) return fill(element, empty("The model has not answered yet"));
    const size = Math.ceil(responses.length / MOST_BARS);
    const groups = Object.values(Object.groupBy(responses, (_, index) => Math.floor(index / size)));
    const cost = isPriced(responses)
      ? costPlot(groups)
      : h("div.card", empty("No cost to plot", "The price of a model in this run is unknown."));
    const hasChildren = story.steps.some((step) => step.child);
    fill(
      element,
      h("div.plots", tokenPlot(groups, size), cost),
      byModel(responses),
      hasChildren && h("p.muted", "Each subagent's share is on its own page."),
    );
  }

  return { element, update };
}

function tokenPlot(groups, size) {
  const series = Object.entries(TOKENS);
  const stackOf = (group) =>
    series.map(([kind, [name, valueOf]]) => {
      return { kind, name, value: Math.round(used(group, valueOf) / group.length) };
    });
  const title = size > 1 ? `Tokens per turn, mean of ${size}` : "Tokens per turn";
  return plot(title, groups, groups.map(stackOf), compact);
}

function costPlot(groups) {
  let total = 0;
  const stackOf = (group) => [{ kind: "cost", name: "Cost", value: (total += costOf(group)) }];
  return plot("Cost so far", groups, groups.map(stackOf), dollars);
}

/** One bar for each group of responses. Its stack lists the bar's parts from the bottom up. */
function plot(title, groups, stacks, format) {
  const top = roundUp(Math.max(...stacks.map((stack) => sum(stack, (part) => part.value))));

  function bar(stack, index) {
    const turns = new Set([groups[index][0].turn, groups[index].at(-1).turn]);
    const figures = stack.map(({ name, value }) => `${name} ${format(value)}`);
    const label = `Turn ${[...turns].join("–")}: ${figures.join(", ")}`;
    const parts = stack.map(({ kind, value }) =>
      h("span", { "data-kind": kind, style: { height: `${(100 * value) / top}%` } }),
    );
    return h("div", { role: "img", title: label, "aria-label": label }, parts);
  }

  const legend = stacks[0].map(({ kind, name }) => h("span", { "data-kind": kind }, name));
  const ends = new Set([groups[0][0].turn, groups.at(-1).at(-1).turn]);
  return h(
    "figure.card",
    h("figcaption", h("h2", title), legend.length > 1 && h("span.legend", legend)),
    h(
      "div.plot",
      h(
        "div.scale",
        [top, top / 2, 0].map((value) => h("span", format(value))),
      ),
      h("div.bars", stacks.map(bar)),
      h(
        "div.ticks",
        [...ends].map((turn) => h("span", `Turn ${count(turn)}`)),
      ),
    ),
  );
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value);
}

function byModel(all) {
  const series = Object.values(TOKENS);
  const rows = [...Map.groupBy(all, ({ model }) => model)].map(([model, responses]) => {
    const tokens = series.map(([, valueOf]) => count(used(responses, valueOf)));
    const cost = dollars(isPriced(responses) ? costOf(responses) : null);
    const cells = [count(responses.length), ...tokens, cost].map((cell) => h("td", cell));
    return h("tr", h("td", h("code", model)), cells);
  });
  return table(["Model", "Responses", ...series.map(([name]) => name), "Cost"], rows);
}
