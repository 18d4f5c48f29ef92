// A run as a conversation: its input, what the model said, and each call with its result.

import { arrange, h } from "./dom.js";
import { argumentsOf, count, dollars, duration, json, tokensOf } from "./format.js";
import { Pager, badge, excerpt, runPath } from "./widgets.js";

export function transcript(story, run) {
  const input = h(
    "li.said.input",
    h("header", h("b", "Input")),
    excerpt("p.prose", run.input || "–"),
  );
  const list = h("ol.transcript");
  const pager = new Pager(150, update);
  const drawn = new WeakMap();

  function nodeOf(step) {
    const old = drawn.get(step);
    if (old?.revision === step.revision) return old.node;
    const node = DRAW[step.kind](step);
    if (old?.node.querySelector("details[open]")) {
      node.querySelector("details")?.setAttribute("open", "");
    }
    drawn.set(step, { node, revision: step.revision });
    return node;
  }

  function update() {
    const steps = pager.partOf(story.steps);
    arrange(list, [...(steps[0] === story.steps[0] ? [input] : []), ...steps.map(nodeOf)]);
  }

  return { element: h("div", pager.element, list), update };
}

const DRAW = { model: response, call, note };

function response(step) {
  const { usage, state } = step;
  const thinking = step.thinking || step.draft;
  const figures = usage && [
    step.model,
    duration(step.end - step.start),
    `${count(tokensOf(usage))} tokens`,
    ...(usage.cost_usd === null ? [] : [dollars(usage.cost_usd)]),
  ];
  return h(
    "li.said",
    h("header", h("b", `Turn ${step.turn}`), usage ? h("span", figures.join(" · ")) : badge(state)),
    thinking && h("details.thinking", h("summary", "Thinking"), excerpt("p.prose", thinking)),
    step.text && (usage ? excerpt("p.prose", step.text) : h("p.prose", step.text)),
  );
}

function call(step) {
  const { child, input, output, state } = step;
  const summary = h(
    "summary",
    { "data-row": true },
    h("code.name", step.name),
    h("code.brief", argumentsOf(input)),
    state === "success" ? h("span.muted", duration(step.end - step.start)) : badge(state),
    output && h("samp", output.slice(0, 200)),
  );
  const details = h(
    "details",
    summary,
    input && [h("h3", "Arguments"), argumentList(input)],
    output !== undefined && [h("h3", "Result"), excerpt("pre", output)],
  );
  const link = child && h("a.child", { href: runPath(child.runId) }, `Subagent ${child.agent} →`);
  return h(step.parent ? "li.call.nested" : "li.call", { "data-state": state }, details, link);
}

/** Text of several lines, such as a program, is shown with its line breaks. */
function argumentList(input) {
  const shown = (value) =>
    typeof value === "string" && value.includes("\n") ? `\n${value}` : null;
  const lines = Object.entries(input).map(([name, it]) => `${name}: ${shown(it) ?? json(it, 2)}`);
  return excerpt("pre", lines.join("\n") || "None");
}

function note({ title, text, state }) {
  return h("li.note", { "data-state": state }, h("b", title), text && excerpt("p.prose", text));
}
