// Every paused run: the calls that wait for an answer, then the runs that wait for a resume.

import { get } from "./api.js";
import { decisionCards } from "./decisions.js";
import { fill, h, refill } from "./dom.js";
import { Listing } from "./listing.js";
import { poll } from "./polling.js";
import { empty, runPath, table, when } from "./widgets.js";

const MOST_COUNTED = 20;

export function inboxPage({ main, signal, caller }) {
  const listing = new Listing("overview", { status: "paused" });
  const [cards, rest] = [h("div.stack"), h("div.stack")];
  const showCards = decisionCards(cards, caller, { withOrigin: true });
  document.title = "Inbox · drover";
  fill(main, h("h1", "Inbox"), cards, rest, listing.pager);

  return listing.watch(signal, ({ runs }) => {
    showCards(runs);
    const rows = runs.filter((run) => !run.pending.length).map(row);
    refill(
      rest,
      !runs.length && empty("Nothing is waiting", "Approvals and unknown outcomes appear here."),
      rows.length > 0 && [
        h("h2", "Waiting to be resumed"),
        table(["Input", "Agent", "Why", "Since"], rows),
      ],
    );
  });
}

function row(run) {
  const link = h("a", { href: runPath(run.run_id), "data-row": true }, run.input || run.run_id);
  const cells = [link, run.agent_id, run.error?.message ?? "Paused", when(run.updated_at)];
  return h(
    "tr",
    cells.map((cell) => h("td", cell)),
  );
}

/** Keeps the masthead's count of paused runs. */
export function watchInbox(signal) {
  const counter = document.querySelector("#waiting");
  async function look() {
    const { runs, cursor } = await get(`overview?status=paused&limit=${MOST_COUNTED}`, signal);
    fill(counter, runs.length, cursor !== null && "+").hidden = !runs.length;
  }
  return poll(signal, look, () => 5000);
}
