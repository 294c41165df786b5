// The parts of /api/v1/openapi.json that the console reads. Times are milliseconds since 1970.

export interface Job {
  name: string;
  tenant: string | null;
  status: Status;
}

export interface Status {
  phase: string;
  cause: string | null;
  warning: string | null;
  restored: number | null;
  version: string;
  records_in: number;
  rows_out: number;
  late: number;
  dead_lettered: number;
  keys: number;
  timers: number;
  state_bytes: number;
  hot_keys: { key: string; share: number }[];
  time: { watermark: number | null; held_because: string | null; inputs: { name: string; partitions: Partition[] }[] };
  stages?: Stage[];
}

export interface Stage {
  name: string;
  version: string;
  watermark: number | null;
  keys: number;
  timers: number;
  state_bytes: number;
  calls: number;
  holds_time: boolean;
  bottleneck: boolean;
}

/** The query parameter that names a stage, where a job has several. */
export type OfStage = { stage: string } | Record<string, never>;

export interface Partition {
  number: number;
  activity: string;
  watermark: number | null;
  holds_watermark: boolean;
  lag: number | null;
}

export interface Sample {
  at: number;
  records_in_per_second: number;
  rows_out_per_second: number;
  lag: number | null;
  state_bytes: number;
}

export interface KeyState {
  values: Record<string, { value: unknown; expires?: number }>;
  maps: Record<string, { key: unknown; value: unknown; expires?: number }[]>;
  timers: { domain: string; at: number; name: string | null }[];
  held: { at: number; value: unknown }[];
  truncated: boolean;
}

export interface DeadLetter {
  number: number;
  failed_at: number;
  version: string;
  row: { cause: string; key?: string; stage?: string; original?: string; [detail: string]: unknown };
}

export interface LogLine {
  at: number;
  level: string;
  message: string;
  version: string | null;
  key: string | null;
}

export interface Deployment {
  number: number;
  version: string;
  config: string;
  by: string;
  at: number;
  note: string | null;
  replaces: number | null;
  probation_until: number | null;
}

export interface ComparedVersion {
  version: string;
  calls: number;
  nanoseconds_per_call: number;
  failures: number;
  failure_examples: { key: string; cause: string }[];
}

export interface Comparison {
  differs: boolean;
  old: ComparedVersion;
  new: ComparedVersion;
  outputs: Record<string, { same: number; changed: number; added: number; missing: number }>;
  examples: { kind: string; output: string; key: string; old: string | null; new: string | null }[];
  sampled_one_in: number;
  stopped: string | null;
}

/** What each request under /api/v1/jobs/{job}/ answers. */
export interface Answers {
  "": Job;
  timeline: Sample[];
  "state/key": KeyState;
  "dead-letters": DeadLetter[];
  logs: { lines: LogLine[] };
  history: { deployments: Deployment[] };
  shadow: Comparison;
  "shadow/promote": { deployment: Deployment; warnings: string[] };
  rollback: Deployment;
}

declare global {
  // TypeScript's library lacks JSON's access to source text.
  interface JSON {
    rawJSON?: (text: string) => unknown;
    parse(text: string, reviver: (key: string, value: unknown, context: { source: string }) => unknown): unknown;
  }
}
