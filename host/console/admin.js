// Tenants' usage against their quotas, and the audit log.

/** @import { Tenant } from "./types.js" */
import { askServer } from "./api.js";
import { badge, card, code, empty, figures, hint, html, moment, table } from "./dom.js";
import { bytes, count } from "./format.js";
import { live } from "./live.js";

/** @param {number} used @param {number} quota @param {(amount: number) => string} show */
function gauge(used, quota, show) {
  const meter = html("meter", { value: used, max: quota, high: quota * 0.8, optimum: 0, "aria-hidden": "true" });
  return html("div", {}, `${show(used)} of ${show(quota)} `, used >= quota && badge("used up", "error"), meter);
}

/** @param {Tenant} tenant */
function describe({ name, usage, settings: { quotas, topic_prefixes } }) {
  const used = {
    Jobs: gauge(usage.jobs, quotas.jobs, count),
    "Plugin memory": gauge(usage.guest_memory_bytes, quotas.guest_memory_bytes, bytes),
    State: gauge(usage.state_bytes, quotas.state_bytes, bytes),
    Timers: gauge(usage.timers, quotas.timers, count),
  };
  const limits = [
    `Prefixes ${topic_prefixes.join(", ")}`,
    `CPU weight ${count(quotas.cpu_weight)}`,
    `${bytes(quotas.job_memory_bytes)} a job`,
    `${bytes(quotas.output_bytes_per_second)} of output and ${count(quotas.log_lines_per_second)} log lines a second`,
  ];
  return card(name, figures(used, "usage"), hint(limits.join(" · ")));
}

export function tenants() {
  return live(async () => {
    const all = await askServer("tenants");
    return all.length > 0 ? all.map(describe) : [empty("No tenants. Add one with ", code("mortise tenant set"), ".")];
  });
}

export function audit() {
  return live(async () => {
    const rows = (await askServer("audit?limit=200"))
      .toReversed()
      .map(({ at, by, tenant, request, status, detail }) => [
        moment(at),
        html("div", { class: "wide" }, by, tenant !== null && tenant !== by && hint(tenant)),
        code(request),
        badge(`${status < 400 ? "done" : "refused"} (${String(status)})`, status < 400 ? "live" : "error"),
        detail !== null && code(detail),
      ]);
    const list = table(["Time (UTC)", "By", "Request", "Outcome", "Detail"], rows, empty("Nothing has been changed."));
    return [html("div", { class: "card" }, hint("The latest 200 changes and refused attempts, newest first."), list)];
  });
}
