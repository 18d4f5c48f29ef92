// The main module of every Dynamic Worker. It shares an isolate with the model's program, which
// can tamper with it, so the other side checks all that it sends.
import { WorkerEntrypoint } from "cloudflare:workers";

// A number would round a long id.
const parsed = (text) =>
  JSON.parse(text, (_, value, { source }) =>
    !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value,
  );

// Left alone, JSON.stringify turns most of these into {} or null without a word.
function plain(_, value) {
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "bigint") return JSON.rawJSON(value);
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new TypeError(`${value} is not JSON.`);
  }
  if (value instanceof Promise) throw new TypeError("A promise is not JSON. Await it.");
  if (value instanceof Error) return String(value);
  if (value instanceof Map) return Object.fromEntries(value);
  return value instanceof Set ? [...value] : value;
}

const json = (value) => JSON.stringify(value, plain) ?? "null";

function shown(value) {
  try {
    return typeof value === "object" && !(value instanceof Error) ? json(value) : String(value);
  } catch {
    return String(value);
  }
}

function tool(broker, name) {
  return async (input = {}) => {
    const failure = new Error(); // Made now, while the caller's line is on the stack.
    const { result, error } = await broker.call(name, json(input));
    if (error !== undefined) throw Object.assign(failure, { message: error });
    return parsed(result);
  };
}

export default class extends WorkerEntrypoint {
  // Gives the envelope, as JSON. It has `most` characters at most, and `room` for what is printed.
  async run(broker, names, values, room, most) {
    // Dropping the call would leave the program's timers running.
    const abort = this.ctx.abort.bind(this.ctx, "The pass has ended.");
    broker.ended().then(abort, abort);

    let printed = "";
    const print = (...parts) => {
      if (printed.length < room) printed += `${parts.map(shown).join(" ")}\n`;
    };
    // Every method, so that nothing reaches the operator's log.
    globalThis.console = Object.fromEntries(Object.keys(console).map((name) => [name, print]));
    const envelope = (fields) => {
      const text = json({ printed: printed.slice(0, room), ...fields });
      const error = `The result is too large, at ${text.length} characters.`;
      return text.length > most ? json({ printed: "", error }) : text;
    };

    try {
      const tools = Object.fromEntries(names.map((name) => [name, tool(broker, name)]));
      const { default: program } = await import("./program.js");
      return envelope({ value: await program(tools, parsed(values))() });
    } catch (error) {
      const frame = String(error?.stack).match(/^ +at .*program\.js:\d+/m)?.[0];
      return envelope({ error: shown(error), frame });
    }
  }
}
