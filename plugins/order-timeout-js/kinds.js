// Tells what a record means for its order, by the field and the values that the config names.

import { stringifyJson } from "mortise-sdk";

/** @import { InputRecord, Setup } from "mortise-sdk" */
/** @typedef {Record<string, unknown>} Fields */

/** @param {Setup} setup */
export function readKinds({ config }) {
  const field = config["type-field"] ?? "type";
  if (typeof field !== "string") throw new TypeError("`type-field` takes a string");
  /** @type {Map<string, string>} */
  const byValue = new Map();
  for (const kind of ["CREATE", "PAY", "CANCEL"]) {
    const option = kind.toLowerCase();
    for (const value of [config[option] ?? kind].flat()) {
      if (typeof value !== "string") throw new TypeError(`\`${option}\` takes a string or a list of strings`);
      if (byValue.has(value)) throw new RangeError(`the value "${value}" is listed twice`);
      byValue.set(value, kind);
    }
  }

  /** @type {(row: Fields | undefined) => string | undefined} */
  const textIn = (row) => {
    const value = row?.[field];
    return value === undefined || typeof value === "string" ? value : stringifyJson(value);
  };

  return {
    /**
     * Gives nothing for a table's row in a status that the config does not list, such as "shipped".
     * @param {InputRecord<Fields>} record
     */
    of(record) {
      const text = textIn(record.value);
      if (text === undefined) throw new Error(`the record has no \`${field}\``);
      const kind = byValue.get(text);
      if (kind === undefined && record.operation === undefined) {
        throw new Error(`\`${field}\` is ${text}, not one of ${[...byValue.keys()].join(", ")}`);
      }
      return kind;
    },

    /**
     * Whether a change leaves its row the kind that it was. Without a before-image, it does if the order is known.
     * @type {(record: InputRecord<Fields>, kind: string, isKnown: boolean) => boolean}
     */
    isRepeat(record, kind, isKnown) {
      const { operation } = record;
      if (operation !== "update" && operation !== "snapshot") return false;
      const was = textIn(record.before);
      return was === undefined ? isKnown : byValue.get(was) === kind;
    },
  };
}
