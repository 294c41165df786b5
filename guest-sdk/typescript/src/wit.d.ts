// The imports of wit/plugin.wit, as the engines present them. An absent result is `null` in QuickJS, and
// `undefined` in StarlingMonkey.

declare module "mortise:plugin/types@1.1.0" {
  export type TimeDomain = "event-time" | "processing-time";
  export type Header = [string, Uint8Array | null | undefined];
}

declare module "mortise:plugin/setup@1.1.0" {
  import type { TimeDomain } from "mortise:plugin/types@1.1.0";
  export function joinKind(): string | null | undefined;
  export function declareValue(name: string): number;
  export function declareMap(name: string): number;
  export function declareTtl(state: number, domain: TimeDomain, millis: bigint): void;
  export function declareStateVersion(current: number, oldest: number): void;
  export function declareRevisit(): void;
  export function declareOutput(name: string): number;
  export function findLookup(name: string): number | null | undefined;
}

declare module "mortise:plugin/context@1.1.0" {
  export function key(): Uint8Array;
  export function watermark(): bigint;
  export function processingTime(): bigint;
  export function lookup(id: number): Uint8Array | null | undefined;
}

declare module "mortise:plugin/element@1.1.0" {
  import type { Header } from "mortise:plugin/types@1.1.0";
  export function headers(): Header[];
  export function messageKey(): Uint8Array | null | undefined;
  export function partition(): number;
  export function offset(): bigint;
  export function before(): Uint8Array | null | undefined;
  export function changeOperation(): "insert" | "update" | "delete" | "snapshot" | null | undefined;
  export function rowId(): Uint8Array | null | undefined;
}

declare module "mortise:plugin/state@1.1.0" {
  export function get(id: number): Uint8Array | null | undefined;
  export function put(id: number, value: Uint8Array): void;
  export function mapGet(id: number, key: Uint8Array): Uint8Array | null | undefined;
  export function mapPut(id: number, key: Uint8Array, value: Uint8Array): void;
  export function mapRemove(id: number, key: Uint8Array): void;
  export function mapAppend(id: number, value: Uint8Array): void;
  export function mapScan(
    id: number,
    lower: Uint8Array | undefined,
    upper: Uint8Array | undefined,
    descending: boolean,
    limit: number,
  ): { entries: [Uint8Array, Uint8Array][]; more: boolean };
}

declare module "mortise:plugin/timers@1.1.0" {
  import type { TimeDomain } from "mortise:plugin/types@1.1.0";
  export function setNamed(name: string, domain: TimeDomain, at: bigint): void;
  export function cancelNamed(name: string): void;
}

declare module "mortise:plugin/output@1.1.0" {
  import type { Header } from "mortise:plugin/types@1.1.0";
  export function emit(id: number, value: Uint8Array): void;
  export function emitMessage(
    id: number,
    key: Uint8Array | undefined,
    value: Uint8Array | undefined,
    headers: Header[],
  ): void;
  export function forward(id: number): void;
  export function setRowTime(at: bigint): void;
}

declare module "mortise:plugin/join@1.1.0" {
  export function windowBounds(): [bigint, bigint] | null | undefined;
  export function isCorrection(): boolean;
  export function rowVersion(): bigint | null | undefined;
}

declare module "mortise:plugin/logging@1.1.0" {
  export type Level = "trace" | "debug" | "info" | "warn" | "error";
  export function log(severity: Level, message: string): void;
}

declare module "mortise:plugin/metrics@1.1.0" {
  export function declareCounter(name: string): number;
  export function declareGauge(name: string): number;
  export function declareHistogram(name: string, bounds: Float64Array): number;
}

declare module "mortise:plugin/effects@1.1.0" {
  export function applyText(effects: string): void;
}
