// The top of a run's page: what the run is, and what can be done to it.

import { post, runUrl } from "./api.js";
import { howToResume } from "./decisions.js";
import { h } from "./dom.js";
import { count, dollars, moment, tokensOf } from "./format.js";
import { refresh } from "./polling.js";
import { badge, facts, runPath, toast } from "./widgets.js";

export const isActive = (run) => ["queued", "running"].includes(run.status);
export const isSettled = (run) => !isActive(run) && run.status !== "paused";

export function runHeader(run, caller) {
  const parent = run.parent_run_id;
  const siblings = `#/runs?${new URLSearchParams({ conversation_id: run.conversation_id })}`;
  return [
    h(
      "div.line",
      h("h1", run.agent_id),
      badge(run.status),
      h("span.line.rest", parent ? parentLink(parent) : actions(run, caller)),
    ),
    facts({
      Started: moment(run.created_at),
      Turns: count(run.turns),
      Tokens: count(tokensOf(run.usage)),
      Cost: dollars(run.usage.cost_usd),
      Run: h("code", run.run_id),
      Conversation: parent ? null : h("a", { href: siblings }, h("code", run.conversation_id)),
      Tenant: run.tenant,
      "Submitted by": run.principal,
    }),
    run.error && h("p.problem", h("b", run.error.tag), ": ", run.error.message),
    run.status === "paused" && !parent && !run.pending.length && h("p.muted", howToResume(run)),
  ];
}

function parentLink(runId) {
  return h("a", { href: runPath(runId) }, "← The run that started it");
}

function actions(run, caller) {
  const button = (selector, label, verb, { body, question } = {}) => {
    async function onclick() {
      if (question && !confirm(question)) return;
      await post(runUrl(run.run_id, verb), body).catch((error) => toast(error.message));
      refresh();
    }
    return h(selector, { onclick }, label);
  };
  const mayResume = run.is_hosted && run.status === "paused" && !run.pending.length;
  const mayAccept = run.is_hosted && run.error?.tag === "ResumeError" && caller.role !== "user";
  const drift = { body: { accept_drift: true }, question: "Go on with the agent as it is now?" };
  const cancel = { question: "Cancel this run? It cannot be resumed afterwards." };
  return (
    !isSettled(run) && [
      isActive(run) && button("button", "Pause", "pause"),
      mayResume && button("button.primary", "Resume", "resume"),
      mayAccept && button("button", "Accept drift", "resume", drift),
      button("button.danger", "Cancel run", "abort", cancel),
    ]
  );
}
