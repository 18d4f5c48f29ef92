// The cards on which an operator answers an approval or an unknown outcome.

import { post, runUrl } from "./api.js";
import { arrange, fill, h } from "./dom.js";
import { json } from "./format.js";
import { refresh } from "./polling.js";
import { badge, runPath, toast, when } from "./widgets.js";

const QUESTIONS = {
  approval: {
    hint: "Reason, if you deny it",
    answers: { approve: "Approve", deny: "Deny" },
  },
  unknown_outcome: {
    advice: "This call may have taken effect. Check in the other system before you answer.",
    hint: "Its result, or why it failed",
    answers: { completed: "It completed", failed: "It failed", rerun: "Run it again" },
  },
};

/** Gives a function that shows the pending calls of some runs in `parent`. */
export function decisionCards(parent, caller, { withOrigin = false } = {}) {
  let cards = new Map(); // A card outlives a refresh, and so does what was typed into it.
  return (runs) => {
    const entries = runs.flatMap((run) =>
      run.pending.map((call) => {
        const key = json([run.run_id, call]);
        return [key, cards.get(key) ?? card(run, call, caller, withOrigin)];
      }),
    );
    // New cards go last, or one could slide under a click that was meant for another.
    const current = new Map(entries);
    cards = new Map([...[...cards].filter(([key]) => current.has(key)), ...current]);
    arrange(parent, [...cards.values()]);
  };
}

function card(run, call, caller, withOrigin) {
  const { advice, hint, answers } = QUESTIONS[call.kind];
  const remark = h("input", { placeholder: hint, "aria-label": hint });
  const problem = h("p.problem", { role: "alert" });

  async function decide(verdict) {
    const detail = verdict === "completed" ? { value: remark.value } : { reason: remark.value };
    const decisions = { [call.call_id]: { verdict, ...detail } };
    controls.inert = true;
    try {
      const { requeued } = await post(runUrl(run.run_id, "decisions"), { decisions });
      toast(`Recorded. ${requeued ? "The run is queued again." : howToResume(run)}`);
    } catch (error) {
      fill(problem, error.message);
      controls.inert = false;
    }
    refresh();
  }

  const buttons = Object.entries(answers).map(([verdict, label]) => {
    // The next card moves under the pointer, so the second click of a double one must not count.
    const onclick = (event) => event.detail < 2 && decide(verdict);
    return h(verdict === "approve" ? "button.primary" : "button", { onclick }, label);
  });
  const controls = h("div.line", remark, buttons);
  const link = h("a", { href: runPath(run.run_id) }, run.agent_id);
  return h(
    "section.card.decision",
    { "data-state": call.kind, "data-row": true, tabindex: -1, "aria-label": call.tool_name },
    h(
      "header.line",
      h("h2", h("code", call.tool_name)),
      badge(call.kind),
      call.run_id !== run.run_id && h("a", { href: runPath(call.run_id) }, "from a subagent"),
      withOrigin && h("span.rest.muted", link, " · ", when(run.updated_at)),
    ),
    withOrigin && h("p.prose.muted", run.input),
    advice && h("p", advice),
    h("pre", json(call.input, 2)), // Never cut short: a decision covers all of it.
    caller.role === "user" ? h("p.muted", "An operator has to answer this.") : controls,
    problem,
  );
}

export function howToResume(run) {
  if (run.is_hosted) return "The run waits to be resumed.";
  return "The run goes on when its caller resumes it, with drover resume or resume_agent.";
}
