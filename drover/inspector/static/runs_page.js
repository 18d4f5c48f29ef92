// The list of runs, and its filters.

import { fill, h, refill } from "./dom.js";
import { count, dollars, tokensOf } from "./format.js";
import { Listing } from "./listing.js";
import { badge, empty, runPath, table, when } from "./widgets.js";

const STATUSES = ["queued", "running", "paused", "success", "error", "quota", "cancelled"];
const HEADINGS = ["Input", "Status", "Agent", "Turns", "Tokens", "Cost", "Started"];

export function runsPage({ main, signal, query, caller }) {
  const listing = new Listing("overview", query);
  const list = h("div.runs");
  const form = filters(query, caller, (changed) => {
    query = changed;
    history.replaceState(null, "", `#/runs?${query}`);
    listing.filter(query);
  });
  document.title = "Runs · drover";
  fill(main, h("h1", "Runs"), form, list, listing.pager);

  return listing.watch(signal, ({ runs }) => {
    const nothing = query.size
      ? empty("No run matches", "An agent or a conversation is found by its whole id.")
      : empty("No runs yet", "Runs appear here as soon as they are stored.");
    refill(list, runs.length ? table(HEADINGS, runs.map(row)) : nothing);
  });
}

function filters(query, caller, onChange) {
  const field = (name, label, more) => {
    const naming = { name, placeholder: label, "aria-label": label };
    return h("input", {
      type: "search",
      maxlength: 200,
      value: query.get(name),
      ...naming,
      ...more,
    });
  };
  const option = (status) => h("option", { selected: status === query.get("status") }, status);
  const anyStatus = h("option", { value: "" }, "Any status");
  const runId = field(null, "Go to run id");

  function apply(event) {
    event.preventDefault();
    if (runId.value.trim()) location.hash = runPath(runId.value.trim());
    else onChange(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  }

  const form = h(
    "form.line.filters",
    { role: "search", onchange: apply, onsubmit: apply },
    h("select", { name: "status", "aria-label": "Status" }, anyStatus, STATUSES.map(option)),
    field("agent_id", "Agent", { "data-key": "/" }),
    field("conversation_id", "Conversation"),
    caller.role === "admin" && field("tenant", "Tenant"),
    runId,
    h("button", "Find"),
  );
  return form;
}

function row(run) {
  const link = { href: runPath(run.run_id), title: run.run_id, "data-row": true };
  const cells = [
    h("a", link, run.input.trim() || run.run_id),
    badge(run.pending[0]?.kind ?? run.status),
    run.agent_id,
    count(run.turns),
    count(tokensOf(run.usage)),
    dollars(run.usage.cost_usd),
    when(run.created_at),
  ];
  return h(
    "tr",
    cells.map((cell) => h("td", cell)),
  );
}
