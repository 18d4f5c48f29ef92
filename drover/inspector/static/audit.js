// The audit trail: who did what to a run, and when.

import { fill, h, refill } from "./dom.js";
import { moment } from "./format.js";
import { Listing } from "./listing.js";
import { empty, runPath, table } from "./widgets.js";

const ACTIONS = {
  approve: ["Approved", "success"],
  deny: ["Denied", "error"],
  completed: ["Marked completed", "unknown_outcome"],
  failed: ["Marked failed", "unknown_outcome"],
  rerun: ["Allowed a rerun", "unknown_outcome"],
  pause: ["Paused", "paused"],
  resume: ["Resumed", "running"],
  abort: ["Cancelled", "cancelled"],
  accept_drift: ["Accepted drift", "paused"],
};

export function auditPage({ main, signal }) {
  const { element, watching } = auditTrail(signal, {});
  document.title = "Audit trail · drover";
  fill(main, h("h1", "Audit trail"), element);
  return watching;
}

/** The trail of the run `query.run_id`, or of all runs. */
export function auditTrail(signal, query) {
  const listing = new Listing("audit", query);
  const list = h("div");
  const watching = listing.watch(signal, ({ actions }) => {
    const nothing = empty("Nothing on record", "Decisions, pauses and resumes appear here.");
    const headings = ["When", "What", "Detail", "Who", "Run of"];
    refill(list, actions.length ? table(headings, actions.map(row)) : nothing);
  });
  return { element: h("div.stack", list, listing.pager), watching };
}

function row(entry) {
  const [label, state] = ACTIONS[entry.action] ?? [entry.action, "queued"];
  const link = { href: runPath(entry.run_id), title: entry.run_id, "data-row": true };
  const cells = [
    h("time", moment(entry.time)),
    h("span.badge", { "data-state": state }, label),
    h("code", { title: entry.call_id }, entry.detail),
    entry.by ?? h("span.muted", "not named"),
    h("a", link, entry.agent_id),
  ];
  return h(
    "tr",
    cells.map((cell) => h("td", cell)),
  );
}
