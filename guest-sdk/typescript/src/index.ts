/**
 * Write Mortise rules and merges in TypeScript or JavaScript.
 * The default export of `plugin.ts` or `plugin.js` is the result of {@link definePlugin}.
 */

// eslint-disable-next-line @typescript-eslint/triple-slash-reference -- ambient modules cannot be imported
/// <reference path="./wit.d.ts" />
/// <reference lib="es2024.string" />

export type { Context, InputRecord, Match, Operation, Row, Timer, TimerOptions } from "./calls.js";
export { BYTES, type Codec } from "./codec.js";
export { parseJson, stringifyJson } from "./json.js";
export { log } from "./log.js";
export { type Lookup, LookupFailedError } from "./lookup.js";
export type { Counter, Gauge, Histogram } from "./metrics.js";
export type { EmitOptions, Output } from "./output.js";
export { definePlugin, type Handlers, type Plugin } from "./plugin.js";
export type { Setup, StateOptions } from "./setup.js";
export type { AggregatingState, ListState, MapState, Range, ReducingState, ValueState } from "./state.js";
export { type Clock, duration, type Integer, MAX_TIME, MIN_TIME } from "./time.js";
