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
  counting_since: number | null;
  ignores_event_time: boolean;
  dead_letters_waiting: number | null;
  rows_by_output: Record<string, number>;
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
  shards: unknown[];
  call_times: Histogram;
  commit_times: Histogram;
  input_to_commit_times: Histogram;
  automatic_rollbacks?: string[];
  revisits?: { stage: string; keys: number; shards_done: number }[];
  rule_metrics?: {
    stage: string;
    name: string;
    kind: "counter" | "gauge" | "histogram";
    value: number;
    count: number;
  }[];
  nodes?: ClusterNode[];
}

export interface ClusterNode {
  name: string;
  phase: string;
  cause: string | null;
  version: string;
  shards: number[];
  restoring: number[];
  standby?: number[];
  partitions: number;
}

export interface Histogram {
  counts: number[];
  seconds: number;
}

export interface Output {
  name: string;
  stage: string | null;
}

export interface Stage {
  name: string;
  version: string;
  watermark: number | null;
  keys: number;
  state_bytes: number;
  inputs: string[];
  directs?: string[];
  upstream: string[];
  behind: boolean;
  holds_time: boolean;
  bottleneck: boolean;
}

/** The query parameter that names a stage, where a job has several. */
export type OfStage = { stage: string } | Record<string, never>;

export interface Partition {
  topic?: string;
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
  dead_letters_per_second: number;
  calls_per_second: Record<string, number>;
  rule_metrics: Record<string, number>;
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
  retriable: boolean;
  advice: string | null;
  row: {
    cause: string;
    key?: string;
    stage?: string;
    original?: string;
    original_base64?: string;
    truncated?: boolean;
    [detail: string]: unknown;
  };
}

export interface LogLine {
  at: number;
  level: string;
  message: string;
  version: string | null;
  key: string | null;
  node?: string;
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
  state_version: number;
  savepoint: string | null;
  shape_changes?: string[];
}

export interface ComparedVersion {
  version: string;
  calls: number;
  nanoseconds_per_call: number;
  failures: number;
  failure_examples: { key: string; cause: string }[];
}

export interface Findings {
  warnings: string[];
  config_changes?: { name: string; old: string | null; new: string | null }[];
  shape?: { changes: string[]; kept: string[]; starts_empty: string[]; not_recovered: string[] };
}

export interface Checked extends Findings {
  version: string;
}

export interface Shadow extends Findings {
  id: string;
  differs: boolean;
  old: ComparedVersion;
  new: ComparedVersion;
  outputs: Record<string, { same: number; changed: number; added: number; missing: number }>;
  examples: { kind: string; output: string; key: string; old: string | null; new: string | null }[];
  sampled_one_in: number;
  stopped: string | null;
}

export interface TraceStep {
  action: string;
  target: string;
  at: number | null;
  value: string | null;
}

export interface TraceEntry {
  cause: TraceStep;
  watermark: number;
  now: number;
  steps: TraceStep[];
  truncated: boolean;
  failure: string | null;
}

export interface Savepoint {
  name: string;
  location: string;
  taken_at: number;
  reason: string;
  bytes: number;
}

export interface Session {
  name: string;
  tenant: string | null;
  role: "read-only" | "deploy" | "admin";
  has_tenants: boolean;
  started_at: number;
  now: number;
}

type Usage = Record<"jobs" | "guest_memory_bytes" | "state_bytes" | "timers", number>;
type Limits = Record<"cpu_weight" | "job_memory_bytes" | "output_bytes_per_second" | "log_lines_per_second", number>;

export interface Tenant {
  name: string;
  settings: { topic_prefixes: string[]; quotas: Usage & Limits };
  usage: Usage;
}

export interface AuditEntry {
  at: number;
  by: string;
  tenant: string | null;
  request: string;
  status: number;
  detail: string | null;
}

/** What each GET under /api/v1/ answers. */
export interface ServerAnswers {
  session: Session;
  jobs: Job[];
  tenants: Tenant[];
  "audit?limit=200": AuditEntry[];
}

/** What each GET under /api/v1/jobs/{job}/ answers. */
export interface Answers {
  "": Job;
  timeline: Sample[];
  "state/key": KeyState;
  "dead-letters": DeadLetter[];
  logs: { lines: LogLine[]; next: number };
  outputs: Output[];
  rows: { rows: unknown[]; next: string };
  trace: { calls: TraceEntry[]; next: number };
  savepoints: Savepoint[];
  history: { deployments: Deployment[] };
  shadow: Shadow;
}

/** What each change there answers. */
export interface Changes {
  "POST pause": Job;
  "POST resume": Job;
  "POST savepoints": Savepoint;
  "POST check": Checked;
  "POST deploy": unknown;
  "PUT shadow": unknown;
  "DELETE shadow": unknown;
  "POST shadow/promote": unknown;
  "POST rollback": unknown;
  "POST rollback-with-state": { savepoint: Savepoint; repeats: string[] };
  "POST revisit": unknown;
  "DELETE revisit": unknown;
  "POST dead-letters/retry": { retried: number; not_retriable: number };
  "POST dead-letters/discard": { discarded: number };
}

declare global {
  // TypeScript's library lacks JSON's access to source text.
  interface JSON {
    rawJSON?: (text: string) => unknown;
    parse(text: string, reviver: (key: string, value: unknown, context: { source: string }) => unknown): unknown;
  }
}
