// A run's events, folded into the steps that the transcript, the timeline and the plots show.

/**
 * A step is a `model` request, a `call` or a `note`. Its `revision` grows with each change.
 * `start` and `end` are seconds of the run's own clock, which stands still while it is paused.
 */
export class Story {
  steps = [];
  /** What each response used: `{turn, model, usage}`. */
  responses = [];
  now = 0;
  turns = 0;

  #calls = new Map();
  #asking = null;
  #origin = null;

  add(event) {
    if (event.kind === "run_start" || this.#origin === null) this.#origin = event.time - this.now;
    // The end of an attempt that died is written by whoever comes next, perhaps days later.
    if (event.kind !== "run_end") this.now = Math.max(this.now, event.time - this.#origin);
    const changed = this.#apply(event);
    if (changed) changed.revision += 1;
  }

  /** A decision has no event, so a call is known to be answered by no longer being `pending`. */
  keepWaiting(pending) {
    const ids = new Set(pending.map((call) => call.call_id));
    for (const [id, step] of this.#calls) {
      if (!["approval", "unknown_outcome"].includes(step.state) || ids.has(id)) continue;
      Object.assign(step, { state: "answered", revision: step.revision + 1 });
    }
  }

  #apply(event) {
    const asking = this.#asking;
    switch (event.kind) {
      case "run_start":
        this.#interrupt();
        return event.resumed && this.#note("Resumed");
      case "turn_start":
        this.turns = event.turn;
        this.#asking = this.#begin("model", { turn: event.turn, text: "", thinking: "" });
        return null;
      case "assistant_delta":
        return asking && Object.assign(asking, { text: asking.text + event.text });
      case "thinking_delta":
        return asking && Object.assign(asking, { draft: (asking.draft ?? "") + event.text });
      case "assistant_text":
        return asking && Object.assign(asking, { text: event.text });
      case "thinking":
        return asking && Object.assign(asking, { thinking: `${asking.thinking}${event.text}\n` });
      case "model_retry":
        this.#note(`Request failed on attempt ${event.attempt}`, event.reason, "error");
        return asking && Object.assign(asking, { text: "", draft: "" });
      case "usage": {
        const { model, usage } = event;
        this.responses.push({ turn: this.turns, model, usage });
        this.#asking = null;
        return asking && Object.assign(asking, { model, usage, state: "success", end: this.now });
      }
      case "approval_requested":
        return this.#call(event, { input: event.input, state: "approval", end: this.now });
      case "tool_call_start":
        return this.#call(event, { input: event.input, state: "running", end: null });
      case "tool_call_end": {
        const state = event.is_error ? "error" : "success";
        return this.#call(event, { output: event.output, state, end: this.now });
      }
      case "subagent_start": {
        const child = { runId: event.child_run_id, agent: event.agent_id };
        return this.#call(event, { child, state: "running", end: null });
      }
      case "subagent_end":
        return this.#call(event, { state: event.status, end: this.now });
      case "output_retry":
        return this.#note("The answer was sent back", event.reason, "error");
      case "compaction":
        return this.#note("Older messages were summarised", event.summary);
      case "error":
        return asking && Object.assign(asking, { state: "error", end: this.now });
      case "run_end":
        this.#interrupt();
        for (const call of event.pending) {
          if (!this.#calls.has(call.call_id) && call.run_id !== event.run_id) continue;
          this.#call(call, { input: call.input, state: call.kind }).revision += 1;
        }
        // An attempt that died reads as ended, and again once its end is written.
        if (this.steps.at(-1)?.title === ENDINGS[event.status]) return null;
        return this.#note(ENDINGS[event.status], event.error?.message, event.status);
    }
  }

  #begin(kind, fields) {
    const step = { kind, state: "running", start: this.now, end: null, revision: 0, ...fields };
    // A program's calls stay beneath it, whatever else runs meanwhile.
    const { parent } = step;
    const after = parent && this.steps.findLastIndex((it) => it === parent || it.parent === parent);
    this.steps.splice(parent ? after + 1 : this.steps.length, 0, step);
    return step;
  }

  #note(title, text, state = "queued") {
    return this.#begin("note", { title, text, state });
  }

  #call(event, changes) {
    if (!this.#calls.has(event.call_id)) {
      const [name, parent] = [event.tool_name, this.#calls.get(event.parent_call_id)];
      this.#calls.set(event.call_id, this.#begin("call", { name, parent, end: this.now }));
    }
    const step = this.#calls.get(event.call_id);
    if (changes.state === "running" && !step.child) step.start = this.now; // A wait is not its time.
    return Object.assign(step, changes);
  }

  /** An attempt is over, so whatever it had under way was cut off. */
  #interrupt() {
    for (const step of this.steps.filter((step) => step.state === "running")) {
      Object.assign(step, { state: "interrupted", end: this.now, revision: step.revision + 1 });
    }
    if (this.#asking) Object.assign(this.#asking, { text: "", draft: "" });
    this.#asking = null;
  }
}

const ENDINGS = {
  success: "Finished",
  error: "Failed",
  cancelled: "Cancelled",
  paused: "Paused",
  quota: "Reached its quota",
};
