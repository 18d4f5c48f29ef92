// An AgentClient on a pipe: each line in is a value to set, and each line out is what it heard.

import { webcrypto } from "node:crypto";
import { createInterface } from "node:readline";
import { AgentClient } from "agents/client";
import WebSocket from "ws";

globalThis.crypto ??= webcrypto; // Debian 12 has Node 18, where it is not yet a global.

const [host, basePath, token] = process.argv.slice(2);
const tell = (...heard) => console.log(JSON.stringify(heard));

const client = new AgentClient({
  agent: "counter",
  host,
  basePath,
  WebSocket: class extends WebSocket {
    constructor(url, protocols) {
      const headers = { Authorization: `Bearer ${token}` };
      // One frame in each task, as in a browser, however they were packed on the wire.
      super(url, protocols, { headers, allowSynchronousEvents: false });
    }
  },
  onStateUpdate: (value, source) => tell(source, value),
  onStateUpdateError: (error) => tell("error", error),
});

await client.ready;
tell("ready", client.state);
for await (const line of createInterface({ input: process.stdin })) client.setState(JSON.parse(line));
