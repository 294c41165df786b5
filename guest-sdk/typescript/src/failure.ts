// Turns an exception into the text that the host shows.

/** For each line of the bundle, `file:line` in the plugin or its packages. The build adds this. */
declare const mortiseSourceLines: Record<string, string | undefined>;

const MAX_PLACES = 8;

/** For example `TypeError: order is null (at fields.ts:4, from plugin.ts:31)`. */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) return `${String(error)} (throw an Error to see its file and line)`;
  const frames = (error.stack ?? "").matchAll(/mortise-bundle\.js:(\d+)/g);
  const places = [...frames].flatMap(([, line = ""]) => mortiseSourceLines[line] ?? []);
  // The outermost is the plugin's own, however deep a package went.
  places.splice(MAX_PLACES - 1, places.length - MAX_PLACES);
  const text = `${error.name}: ${error.message}`;
  return places.length === 0 ? text : `${text} (at ${places.join(", from ")})`;
}
