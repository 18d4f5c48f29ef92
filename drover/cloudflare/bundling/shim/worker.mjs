// The Worker and the Durable Object. Each passes its events on to Python.
import { DurableObject } from "cloudflare:workers";
import { Pump } from "./pump.mjs";
import { isolate } from "./python.mjs";

export { Launcher } from "./dynamic.mjs";

// In the shape of the API's refusals, so that a client shows it.
const refusal = ({ message }) =>
  Response.json({ error: { tag: "InternalError", message } }, { status: 500 });

export default {
  async fetch(request, env, ctx) {
    let python;
    try {
      python = await isolate(env);
    } catch (error) {
      return refusal(error);
    }
    const pump = new Pump((pump) => python.request(pump));
    const response = pump.call("fetch", request, env, ctx);
    const running = pump.run();
    ctx.waitUntil(running);
    return Promise.race([response, running.then(() => response)]);
  },
};

// Nothing tells an object that it has ended. It has once it is collected, or has a successor.
const incarnations = new Map();
const collected = [];
const watcher = new FinalizationRegistry((incarnation) => collected.push(incarnation));

function bury(id, pump) {
  if (incarnations.get(id) === pump) incarnations.delete(id);
  pump?.close();
}

// Apart from the class, so that the closure does not keep the object from being collected.
function abortOnFailure(ctx, running) {
  running.catch(() => ctx.abort("Python has crashed."));
}

export class Conversation extends DurableObject {
  #pump;

  async #call(name, ...args) {
    const python = await isolate(this.env);
    this.#pump ??= this.#incarnate(python);
    return this.#pump.call(name, ...args);
  }

  #incarnate(python) {
    const id = this.ctx.id.toString();
    for (const dead of [...collected.splice(0), [id, incarnations.get(id)]]) bury(...dead);
    const pump = new Pump((pump) => python.incarnation(pump, this.ctx, this.env));
    incarnations.set(id, pump);
    watcher.register(this, [id, pump]);
    abortOnFailure(this.ctx, pump.run());
    return pump;
  }

  fetch(request) {
    return this.#call("fetch", request);
  }

  alarm(info) {
    return this.#call("alarm", info);
  }
}
