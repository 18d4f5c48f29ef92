// Model requests, calls and subagents as bars on one clock.

import { h, refill } from "./dom.js";
import { argumentsOf, duration } from "./format.js";
import { Pager, badge, empty, runPath } from "./widgets.js";

const KINDS = { model: "Model", tool: "Tool", subagent: "Subagent" };

export function timeline(story) {
  const chart = h("div");
  const pager = new Pager(100, update);

  function update() {
    const steps = pager.partOf(story.steps.filter((step) => step.kind !== "note"));
    refill(chart, steps.length ? draw(steps, story.now) : empty("Nothing has run yet"));
  }

  return { element: h("div", pager.element, chart), update };
}

function draw(steps, now) {
  const from = Math.min(...steps.map((step) => step.start));
  const length = Math.max(...steps.map((step) => step.end ?? now)) - from || 1;
  const share = (seconds) => `${(100 * seconds) / length}%`;

  function row(step) {
    const seconds = (step.end ?? now) - step.start;
    const kind = step.child ? "subagent" : step.kind === "call" ? "tool" : "model";
    const style = { left: share(step.start - from), width: share(seconds) };
    return h(
      step.parent ? "li.nested" : "li",
      { "data-kind": kind, "data-row": true, tabindex: -1 },
      h("span.label", { title: step.model ?? argumentsOf(step.input) }, labelOf(step)),
      h("span.track", h("span.bar", { style })),
      h("span.took", step.state === "success" ? duration(seconds) : badge(step.state)),
    );
  }

  const ticks = [duration(from), `+${duration(length / 2)}`, `+${duration(length)}`];
  const legend = Object.entries(KINDS).map(([kind, name]) =>
    h("span", { "data-kind": kind }, name),
  );
  return h(
    "figure.card",
    h("figcaption", h("span.muted", "Time paused is left out."), h("span.legend", legend)),
    h(
      "ol.timeline",
      h(
        "li.axis",
        h("span"),
        h(
          "span.ticks",
          ticks.map((tick) => h("span", tick)),
        ),
      ),
      steps.map(row),
    ),
  );
}

function labelOf(step) {
  if (step.child) return h("a", { href: runPath(step.child.runId, "timeline") }, step.child.agent);
  return step.kind === "call" ? h("code", step.name) : `Turn ${step.turn}`;
}
