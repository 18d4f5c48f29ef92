// Talking to the host: signing in, following the list, and asking the agent.

const API = "/agents/v1";
const CONVERSATION = `${API}/conversations/list`;
const SIGNED_OUT = 4401; // The host closes a socket with 4000 plus the HTTP status.

const pause = () => new Promise((resolve) => setTimeout(resolve, 300 + Math.random() * 700));

/** Trades the key in the link for a cookie, and takes it out of the address bar. */
export async function signIn() {
  const key = location.hash.slice(1);
  if (!key) return;
  await patiently("/session", { method: "POST", headers: { Authorization: `Bearer ${key}` } });
  history.replaceState(null, "", location.pathname);
}

/** Follows the list through restarts of the host. Gives a function that writes it. */
export function follow({ onList, onRefusal, onLost, onSignedOut }) {
  let socket;

  function connect() {
    // With echo, a write that crosses someone else's still leaves this page with what is stored.
    const url = `${location.origin.replace("http", "ws")}${CONVERSATION}/state?echo=true`;
    socket = new WebSocket(url);
    socket.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (frame.type === "cf_agent_state") onList(frame.state);
      if (frame.type === "cf_agent_state_error") onRefusal(frame.error);
    };
    socket.onclose = ({ code }) => {
      if (code === SIGNED_OUT) return onSignedOut();
      onLost();
      pause().then(connect);
    };
  }

  connect();
  return (state) => socket.send(JSON.stringify({ type: "cf_agent_state", state }));
}

/** The agent's answer. Every retry has the same key, so there is one run. */
export async function ask(input) {
  let run = await json(`${CONVERSATION}/submissions`, {
    method: "POST",
    headers: { "Idempotency-Key": crypto.randomUUID() },
    body: JSON.stringify({ agent: "todo", input }),
  });
  const url = `${API}/runs/${encodeURIComponent(run.run_id)}`;
  do {
    await patiently(`${url}/events`); // The stream ends when the run does.
    run = await json(url);
  } while (run.status === "queued" || run.status === "running");
  if (run.status !== "success") throw new Error(run.error?.message ?? `The run is ${run.status}.`);
  return run.output;
}

async function json(url, options) {
  const body = JSON.parse((await patiently(url, options)).text);
  if (body.error && !body.run_id) throw new Error(body.error.message);
  return body;
}

/** A whole response, asked for again while the host is away. */
async function patiently(url, options) {
  const request = new Request(url, options);
  for (;;) {
    try {
      const response = await fetch(request.clone());
      if (response.status < 502) return { status: response.status, text: await response.text() };
    } catch {
      // It is down, or went down in the middle of its answer.
    }
    await pause();
  }
}
