// Keeping a page up to date, through restarts of the host.

import { Failure } from "./api.js";
import { fill } from "./dom.js";

const REST_MS = 2000;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Has every page look again now, since something is known to have changed. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/**
 * Calls `look` until it returns true or `signal` aborts, and rests while the tab is hidden.
 * A failure that may pass is shown in the masthead, and any other is thrown.
 */
export async function poll(signal, look, restMs = REST_MS) {
  while (!signal.aborted) {
    const listening = new AbortController();
    const refreshed = new Promise((resolve) => {
      addEventListener("refresh", resolve, { signal: listening.signal });
    });
    try {
      if (await attempt(signal, look)) return;
      await Promise.race([refreshed, sleep(restMs)]);
      while (document.hidden) await sleep(250);
    } finally {
      listening.abort();
    }
  }
}

async function attempt(signal, look) {
  const notice = document.querySelector("#offline");
  try {
    const isDone = await look();
    fill(notice);
    return isDone;
  } catch (error) {
    if (signal.aborted) return true;
    if (!(error instanceof Failure && error.mayPass)) throw error;
    fill(notice, `${error.message} Trying again…`);
    return false;
  }
}
