// Keeping a page up to date, through restarts of the host.

import { Failure } from "./api.js";
import { fill } from "./dom.js";

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
// An open page must not keep a host busy, so what is slow to read is read less often.
const usualRest = (tookMs) => Math.min(Math.max(2000, 10 * tookMs), 20_000);

let wake;
let woken = new Promise((resolve) => (wake = resolve));

/** Has the page look again now, since something is known to have changed. */
export function refresh() {
  wake();
  woken = new Promise((resolve) => (wake = resolve));
}

/**
 * Calls `look` until it returns true or `signal` aborts, and rests while the tab is hidden.
 * A failure that may pass is shown in the masthead, and any other is thrown.
 */
export async function poll(signal, look, restAfter = usualRest) {
  const notice = document.querySelector("#offline");
  let hasFailed = false;
  while (!signal.aborted) {
    const [refreshed, began] = [woken, performance.now()];
    try {
      const isDone = await look();
      if (hasFailed) fill(notice);
      hasFailed = false;
      if (isDone) return;
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Failure && error.mayPass)) throw error;
      fill(notice, `${error.message} Trying again…`);
      hasFailed = true;
    }
    await Promise.race([refreshed, sleep(restAfter(performance.now() - began))]);
    while (document.hidden) await sleep(250);
  }
}
