// Numbers, times and JSON, as people read them.

const NONE = "–";
const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const dated = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const count = (number) => (number == null ? NONE : whole.format(number));
export const compact = (number) => short.format(number);
export const tokensOf = (usage) => usage && usage.input_tokens + usage.output_tokens;
export const moment = (time) => dated.format(time * 1000);
export const json = (value, indent) => JSON.stringify(value, null, indent);

export function dollars(amount) {
  if (amount == null) return NONE;
  if (amount > 0 && amount < 0.0001) return `$${small.format(amount)}`;
  return `$${amount.toFixed(amount > 0 && amount < 1 ? 4 : 2)}`;
}

export function duration(seconds) {
  const floor = Math.floor;
  if (seconds < 1) return `${Math.round(Math.max(seconds, 0) * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  if (seconds < 3600) return `${floor(seconds / 60)} min ${floor(seconds % 60)} s`;
  return `${floor(seconds / 3600)} h ${floor((seconds % 3600) / 60)} min`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() / 1000 - time) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440
    ? `${Math.floor(minutes / 60)} h ago`
    : `${Math.floor(minutes / 1440)} d ago`;
}

/** A call's arguments on one line. */
export function argumentsOf(input) {
  const pairs = Object.entries(input ?? {}).map(([name, value]) => `${name}: ${json(value)}`);
  return pairs.join(", ").slice(0, 200);
}
