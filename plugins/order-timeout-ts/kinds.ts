// Tells what a record means for its order, by the field and the values that the config names.

import { type InputRecord, type Setup, stringifyJson } from "mortise-sdk";

const KINDS = ["CREATE", "PAY", "CANCEL"] as const;

export type Kind = (typeof KINDS)[number];

export type Fields = Record<string, unknown>;

export class Kinds {
  private readonly field;
  private readonly byValue = new Map<string, Kind>();

  constructor({ config }: Setup) {
    const field = config["type-field"] ?? "type";
    if (typeof field !== "string") throw new TypeError("`type-field` takes a string");
    this.field = field;
    for (const kind of KINDS) {
      const option = kind.toLowerCase();
      for (const value of [config[option] ?? kind].flat()) {
        if (typeof value !== "string") throw new TypeError(`\`${option}\` takes a string or a list of strings`);
        if (this.byValue.has(value)) throw new RangeError(`the value "${value}" is listed twice`);
        this.byValue.set(value, kind);
      }
    }
  }

  /** Gives nothing for a table's row in a status that the config does not list, such as "shipped". */
  of(record: InputRecord<Fields>): Kind | undefined {
    const text = this.textIn(record.value);
    if (text === undefined) throw new Error(`the record has no \`${this.field}\``);
    const kind = this.byValue.get(text);
    if (kind === undefined && record.operation === undefined) {
      throw new Error(`\`${this.field}\` is ${text}, not one of ${[...this.byValue.keys()].join(", ")}`);
    }
    return kind;
  }

  /** Whether a change leaves its row the kind that it was. Without a before-image, it does if the order is known. */
  isRepeat(record: InputRecord<Fields>, kind: Kind, isKnown: boolean): boolean {
    const { operation } = record;
    if (operation !== "update" && operation !== "snapshot") return false;
    const was = this.textIn(record.before);
    return was === undefined ? isKnown : this.byValue.get(was) === kind;
  }

  private textIn(row: Fields | undefined): string | undefined {
    const value = row?.[this.field];
    return value === undefined || typeof value === "string" ? value : stringifyJson(value);
  }
}
