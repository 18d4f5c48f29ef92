// Talking to the host. Paths are relative, so that it may be mounted anywhere.

import { keptToken } from "./token.js";

const API = new URL("../v1/", location.href);

export const runUrl = (runId, ...rest) => ["runs", encodeURIComponent(runId), ...rest].join("/");

/** A request that failed. `status` is 0 if the host gave no answer. */
export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get mayPass() {
    return [0, 429].includes(this.status) || this.status >= 500;
  }
}

export async function get(path, signal) {
  return parse(await (await send(path, { signal })).text().catch(lost));
}

export async function post(path, body = {}) {
  return (await send(path, { method: "POST", body: JSON.stringify(body) })).json();
}

/** A run's events after a cursor, as `{id, event}`, in batches. `EventSource` sends no token. */
export async function* events(runId, after, signal) {
  const response = await send(runUrl(runId, `events?after=${after}`), { signal });
  if (response.status === 204) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (true) {
    const { value, done } = await reader.read().catch(lost);
    if (done) return;
    const frames = (rest + value).split("\n\n");
    rest = frames.pop();
    const found = frames.map((frame) => /^(?:id: (\d+)\n)?data: (.*)$/s.exec(frame));
    yield found.filter(Boolean).map(([, id, data]) => ({ id, event: parse(data) }));
  }
}

async function send(path, options) {
  const token = keptToken();
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(new URL(path, API), { ...options, headers }).catch(lost);
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The host answered ${response.status}.`;
  throw new Failure(response.status, message);
}

function lost() {
  throw new Failure(0, "The host does not answer.");
}

/** A long integer keeps its digits: rounded, it could show an approver the wrong account. */
function parse(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER
      ? JSON.rawJSON(source)
      : value,
  );
}
