// One run, followed live. Its tabs are views of the same story.

import { events, get, runUrl } from "./api.js";
import { auditTrail } from "./audit.js";
import { decisionCards } from "./decisions.js";
import { fill, h, refill } from "./dom.js";
import { plots } from "./plots.js";
import { poll, refresh } from "./polling.js";
import { isActive, isSettled, runHeader } from "./run_header.js";
import { Story } from "./story.js";
import { timeline } from "./timeline.js";
import { transcript } from "./transcript.js";
import { runPath } from "./widgets.js";

const TABS = { transcript: "Transcript", timeline: "Timeline", usage: "Usage", audit: "Audit" };
const REDRAW_MS = 80;

export async function runPage({ main, signal, caller }, runId, tabName) {
  const story = new Story();
  const [header, cards, panel] = [h("header.stack"), h("div.stack"), h("div")];
  const showCards = decisionCards(cards, caller);
  const links = Object.keys(TABS).map(tabLink);
  let run, view, timer;
  let cursor = 0;
  let isDrawn = false;

  async function readRun() {
    const before = run;
    run = await get(runUrl(runId), signal);
    refill(header, runHeader(run, caller));
    showCards(run.parent_run_id ? [] : [run]); // A subagent's calls are decided on its root.
    // A queued run has its input only once it has begun.
    if (run.input !== before?.input) layOut();
    else if (run.status === "paused") redraw();
    return isSettled(run);
  }

  async function readEvents() {
    if (run && !isActive(run) && cursor >= run.cursor) return isSettled(run);
    const before = cursor;
    for await (const batch of events(runId, cursor, signal)) {
      for (const { id, event } of batch) {
        if (event.run_id === runId) story.add(event);
        if (id) cursor = Number(id);
      }
      timer ??= setTimeout(redraw, REDRAW_MS);
    }
    if (run && cursor > Math.max(before, run.cursor)) refresh();
  }

  function layOut() {
    document.title = `${run.agent_id} · drover`;
    fill(main, header, cards, h("nav.tabs", { "aria-label": "Views" }, links), panel);
    open(Object.hasOwn(TABS, tabName) ? tabName : "transcript");
  }

  function tabLink(tab, index) {
    function onclick(event) {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      history.replaceState(null, "", runPath(runId, tab));
      open(tab);
    }
    return h("a", { href: runPath(runId, tab), "data-key": index + 1, onclick }, TABS[tab]);
  }

  function open(tab) {
    tabName = tab;
    for (const link of links) link.ariaCurrent = link.text === TABS[tab] ? "page" : null;
    view?.close?.();
    view = { transcript, timeline, usage: plots, audit }[tab](story, run, signal);
    fill(panel, view.element);
    redraw();
  }

  /** A reader who has scrolled to the end of a live run stays at its end. */
  function redraw() {
    timer = null;
    // Drawing a long run's past as it arrives would only flicker, and delay its present.
    if (signal.aborted || !run || (!isDrawn && cursor < run.cursor)) return;
    isDrawn = true;
    const page = document.documentElement;
    const isAtEnd = scrollY > 0 && scrollY + innerHeight >= page.scrollHeight - 40;
    if (run.status === "paused" && cursor === run.cursor) story.keepWaiting(run.pending);
    view.update?.();
    if (isAtEnd) scrollTo(0, page.scrollHeight);
  }

  await Promise.all([poll(signal, readRun), poll(signal, readEvents, () => 500)]);
}

function audit(_, run, signal) {
  const tab = new AbortController();
  const trail = auditTrail(AbortSignal.any([signal, tab.signal]), { run_id: run.run_id });
  trail.watching.catch((error) => fill(trail.element, h("p.problem", error.message)));
  return { element: trail.element, close: () => tab.abort() };
}
