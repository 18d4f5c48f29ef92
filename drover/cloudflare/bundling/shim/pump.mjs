const ROLL_BACK = new Error("Rolled back.");

// Steps one Python event loop, on the timers and promises of the context that made it.
// It also does for that loop the little that Python cannot.
export class Pump {
  static #open = new Set();
  #context;
  #resume = () => {};
  #abort;

  static abandonAll() {
    for (const pump of Pump.#open) {
      pump.#context = undefined;
      pump.wake();
    }
    Pump.#open.clear();
  }

  // `open` makes the Python side, given this pump.
  constructor(open) {
    this.#context = open(this);
    Pump.#open.add(this);
  }

  call(name, ...args) {
    return new Promise((resolve, reject) => this.#context.handle(name, resolve, reject, ...args));
  }

  // Until the context is over. Rejects if the interpreter is lost first.
  async run() {
    while (this.#context) {
      const seconds = this.#context.step();
      this.#abort?.();
      if (this.#context.is_over()) return this.close();
      let timer;
      await new Promise((resume) => {
        this.#resume = resume;
        if (seconds !== undefined) timer = setTimeout(resume, Math.min(seconds, 86400) * 1000);
      });
      if (timer !== undefined) clearTimeout(timer);
    }
    throw new Error("Python has crashed.");
  }

  // Safe from any context: workerd carries a promise on in the one that made it.
  wake() {
    this.#resume();
  }

  abort(ctx, reason) {
    this.#abort = () => ctx.abort(reason);
  }

  // The names of the columns and then the rows, or nothing: one crossing for each statement.
  query(sql, statement, ...parameters) {
    const cursor = sql.exec(statement, ...parameters);
    const rows = [...cursor.raw()];
    if (rows.length) return [cursor.columnNames, ...rows];
  }

  // Only an exception rolls a transaction back, and Python's must not cross workerd's frames.
  transact(storage, isKept) {
    try {
      storage.transactionSync(() => {
        if (!isKept()) throw ROLL_BACK;
      });
    } catch (error) {
      if (error !== ROLL_BACK) throw error;
    }
  }

  guarded(proxy) {
    return (...args) => void (this.#context && proxy(...args));
  }

  close() {
    const context = this.#context;
    this.#context = undefined;
    Pump.#open.delete(this);
    context?.close();
    context?.destroy();
  }
}
