// One pass of Code Mode in a Worker of its own, as a queue of events that Python takes in turn.
import { env, exports, RpcTarget, WorkerEntrypoint } from "cloudflare:workers";
import entrypoint from "./entrypoint.js";

const VALUE_CHARS = 4 * 2 ** 20;

export const hasLoader = () => env.CODE_LOADER !== undefined;

// All that a program can reach. RPC shows only the methods of the class.
class Broker extends RpcTarget {
  #call;
  #ended;

  constructor(call, ended) {
    super();
    this.#call = call;
    this.#ended = ended;
  }

  call(name, input) {
    return this.#call(name, input);
  }

  ended() {
    return this.#ended;
  }
}

// A Worker's handles have no disposer, and in an object they would keep its whole heap until they
// were collected. Here they belong to a request of their own, and go when that ends.
export class Launcher extends WorkerEntrypoint {
  async run({ program, limits, compatibilityDate }, ...args) {
    const worker = this.env.CODE_LOADER.load({
      compatibilityDate,
      mainModule: "entrypoint.js",
      modules: { "entrypoint.js": entrypoint, "program.js": program },
      globalOutbound: null,
      limits,
    });
    return await worker.getEntrypoint().run(...args);
  }
}

export class DynamicWorker {
  #events = [];
  #wake = () => {};
  #end = Promise.withResolvers();
  #callsLeft;
  #deadline;
  #running;

  constructor({ program, names, values, room, calls, cpuMs, deadlineMs, compatibilityDate }) {
    this.#callsLeft = calls;
    // It holds even if Python has crashed.
    this.#deadline = setTimeout(() => this.dispose("The program ran out of time."), deadlineMs);
    const broker = new Broker((...call) => this.#call(...call), this.#end.promise);
    const most = VALUE_CHARS + 6 * room; // JSON may spend six characters on one that is printed.
    const limits = { cpuMs, subRequests: calls + 1 }; // One is `ended`.
    const worker = { program, limits, compatibilityDate };
    this.#running = exports.Launcher.run(worker, broker, names, values, room, most);
    const fits = (text) => typeof text === "string" && text.length <= most;
    this.#running.then(
      (text) => this.#push({ kind: "envelope", text: fits(text) ? text : "" }),
      (error) => this.dispose(String(error?.message).slice(0, 1000).toWellFormed()),
    );
  }

  async next() {
    while (!this.#events.length) await new Promise((wake) => (this.#wake = wake));
    return this.#events.shift();
  }

  dispose(reason = "The pass has ended.") {
    this.#callsLeft = 0;
    this.#push({ kind: "failure", text: reason });
    this.#end.resolve();
    clearTimeout(this.#deadline);
    this.#running[Symbol.dispose]();
  }

  #call(name, text) {
    const isCall = typeof name === "string" && typeof text === "string";
    if (!isCall || this.#callsLeft-- <= 0) return { error: "The call was refused." };
    return new Promise((answer) => {
      this.#push({ kind: "call", name, text, answer });
      this.#end.promise.then(() => answer({ error: "The pass has ended." }));
    });
  }

  #push(event) {
    this.#events.push(event);
    this.#wake();
  }
}
