// A record arrives as text, and `record.raw` encodes it. A test for a tombstone should not pay for that.

import { parse } from "acorn";
import { simple } from "acorn-walk";

/** Turns `x.raw === undefined` into `mortiseRawOrText(x) === undefined`, which is the same for any `x`. */
export function spareRawBytes(code) {
  const reads = [];
  simple(parse(code, { ecmaVersion: "latest", sourceType: "module" }), {
    BinaryExpression({ operator, left, right }) {
      const isNothing = right.operator === "void" || right.raw === "null";
      if (/^[!=]==?$/.test(operator) && isNothing && isRawOfVariable(left, code)) reads.push(left);
    },
  });

  let rewritten = "";
  let copied = 0;
  for (const { start, end, object } of reads.sort((a, b) => a.start - b.start)) {
    rewritten += `${code.slice(copied, start)}mortiseRawOrText(${object.name})`;
    copied = end;
  }
  return rewritten + code.slice(copied);
}

function isRawOfVariable({ start, end, object }, code) {
  return object?.type === "Identifier" && code.slice(start, end) === `${object.name}.raw`;
}
