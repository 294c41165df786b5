// QuickJS orders a negative `bigint` and a negative `number` the wrong way round: it finds `-5n < -1000` true.
// Times are `bigint` and JSON gives `number`, so rules do compare the two. Negating both avoids the fault.

import { parse } from "acorn";
import { simple } from "acorn-walk";

const HELPER_NAMES = { "<": "mortiseLt", "<=": "mortiseLe", ">": "mortiseGt", ">=": "mortiseGe" };

const HELPERS = `
function mortiseMisorders(a, b) {
  const other = typeof a === "bigint" ? b : typeof b === "bigint" ? a : "";
  return typeof other !== "string" && a < 0 && b < 0;
}
${Object.entries(HELPER_NAMES)
  .map(
    ([operator, name]) => `function ${name}(a, b) {
      return typeof a !== typeof b && mortiseMisorders(a, b) ? -b ${operator} -a : a ${operator} b;
    }`,
  )
  .join("\n")}`;

/** Makes a call of each comparison that may meet the fault, except in `sdkLines`. Keeps every line. */
export function mendComparisons(code, sdkLines) {
  const edits = [];
  simple(parse(code, { ecmaVersion: "latest", sourceType: "module", locations: true, preserveParens: true }), {
    BinaryExpression({ operator, left, right, start, end, loc }) {
      const helper = HELPER_NAMES[operator];
      if (!helper || sdkLines.has(loc.start.line) || isNeverNegative(left) || isNeverNegative(right)) return;
      const lineBreaks = code.slice(left.end, right.start).replaceAll(/[^\n]/g, "");
      // At one position, an inner call closes before the comma, and an outer call opens before an inner one.
      edits.push(
        { from: end, to: end, text: ")", rank: -2 },
        { from: left.end, to: right.start, text: `,${lineBreaks}`, rank: -1 },
        { from: start, to: start, text: `${helper}(`, rank: code.length - end },
      );
    },
  });

  let mended = "";
  let copied = 0;
  for (const { from, to, text } of edits.sort((a, b) => a.from - b.from || a.rank - b.rank)) {
    mended += code.slice(copied, from) + text;
    copied = to;
  }
  return mended + code.slice(copied) + HELPERS;
}

/** A minus sign is no part of a literal. */
function isNeverNegative({ type, computed, property }) {
  return type === "Literal" || (type === "MemberExpression" && !computed && property.name === "length");
}
