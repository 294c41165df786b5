// A shadow's report, and the decision on it.

/** @import { OfStage, Shadow } from "./types.js" */
import { send } from "./api.js";
import { offer, plan, runs, sentence } from "./changes.js";
import { actions, badge, card, code, empty, hint, html, keyLink, notice, prose, table } from "./dom.js";
import { NONE, count, duration, inStage, named } from "./format.js";

/** @param {string} job @param {OfStage} of @param {Shadow | null} shadow */
export function shadowCard(job, of, shadow) {
  if (!shadow)
    return card("Shadow", empty("No shadow. A shadow tries a version on live records, and publishes nothing."));
  return card("Shadow", ...comparison(job, of, shadow), decision(job, of, shadow));
}

/** @param {string} job @param {OfStage} of @param {Shadow} report */
function comparison(job, of, report) {
  const sides = Object.entries({ live: report.old, shadow: report.new });
  const costs = sides.map(([role, { version, calls, failures, nanoseconds_per_call }]) => [
    role,
    code(version),
    count(calls),
    count(failures),
    duration(nanoseconds_per_call / 1e9),
  ]);
  const outputs = Object.entries(report.outputs).map(([output, { same, changed, added, missing }]) => [
    output,
    ...[same, changed, added, missing].map(count),
  ]);
  const examples = report.examples.map((row) => [
    badge(row.kind),
    row.output,
    keyLink(job, row.key, of),
    code(row.old ?? NONE),
    code(row.new ?? NONE),
  ]);
  const failures = sides.flatMap(([role, side]) =>
    side.failure_examples.map(({ key, cause }) => [
      role,
      keyLink(job, key, of),
      html("span", { class: "cause" }, ...prose(cause)),
    ]),
  );
  const agreement = report.old.calls > 0 ? "No difference so far." : "No record has been compared yet.";
  return [
    report.differs ? notice("warn", "The shadow's rows differ from the live version's.") : notice("info", agreement),
    report.stopped !== null && notice("error", ...prose(`The shadow has stopped: ${report.stopped}`)),
    report.sampled_one_in > 1 && hint(`One key in ${count(report.sampled_one_in)} is compared.`),
    html(
      "div",
      { class: "pair" },
      table(["Role", "Version", "#Calls", "#Failed", "#Per call"], costs),
      table(["Output", "#Same", "#Changed", "#Added", "#Missing"], outputs),
    ),
    table(["Difference", "Output", "Key", "Live row", "Shadow row"], examples),
    table(["Failed in", "Key", "Cause"], failures),
  ];
}

/** @param {string} job @param {OfStage} of @param {Shadow} shadow */
function decision(job, of, shadow) {
  const [subject, expected] = [named(shadow.new.version), { ...of, expect: shadow.id }];
  const discard = offer(job, "Discard", () => ({
    title: `Discard ${subject}${inStage(of)}?`,
    consequences: [sentence("The shadow stops, and its report goes.")],
    async run() {
      await send(job, "DELETE shadow", expected);
      return { text: `Discarded ${subject}.` };
    },
  }));
  const promotion = () => ({
    title: `Promote ${subject}${inStage(of)}?`,
    consequences: [sentence("The job switches to it at its next commit."), ...plan(shadow)],
    async run() {
      await send(job, "POST shadow/promote", expected);
      return { text: `Promoted ${subject}.`, holds: runs(shadow.new.version) };
    },
  });
  return actions(discard, offer(job, "Promote", promotion, "primary"));
}
