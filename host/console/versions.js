// The versions that a job has run, its shadow, and the ways to switch between them.

/** @import { Comparison, Deployment, OfStage } from "./types.js" */
import { ask, ifMissing } from "./api.js";
import { badge, button, card, code, confirmed, empty, failure, hint, html, keyLink, notice, table } from "./dom.js";
import { NONE, count, inStage, time } from "./format.js";
import { live } from "./live.js";
import { chosenStage } from "./stages.js";

/**
 * Makes a button that asks first, and then tells how the change went.
 * @typedef {(verb: string, title: string, consequence: string, change: () => Promise<string>) => HTMLElement} Offer
 */

/** @param {string} job @param {URLSearchParams} place */
export function versions(job, place) {
  const outcome = html("div", { tabindex: -1, class: "outcome" });
  let isBusy = false;
  /** @type {Offer} */
  const offer = (verb, title, consequence, change) =>
    button(verb, async () => {
      if (isBusy || !(await confirmed(title, consequence, verb))) return;
      isBusy = true;
      outcome.replaceChildren(notice("info", "Waiting for the job…"));
      outcome.focus();
      outcome.replaceChildren(await change().then((said) => notice("info", said), failure));
      isBusy = false;
    });
  const cards = live(async () => {
    const of = await chosenStage(job, place);
    const [past, report] = await Promise.all([
      ask("GET", job, "history", of),
      ask("GET", job, "shadow", of).catch(ifMissing),
    ]);
    const none = empty("No shadow. Try a version on live records with ", code("mortise deploy --shadow"), ".");
    const shadow = report ? [...comparison(job, of, report), decision(job, of, report, offer)] : [none];
    return [card("Shadow", ...shadow), history(job, of, past.deployments, offer)];
  });
  return html("div", {}, outcome, cards);
}

/** @param {string} job @param {OfStage} of @param {Comparison} report */
function comparison(job, of, report) {
  const sides = Object.entries({ live: report.old, shadow: report.new });
  const costs = sides.map(([role, { version, calls, failures, nanoseconds_per_call }]) => [
    role,
    code(version),
    count(calls),
    count(failures),
    `${(nanoseconds_per_call / 1000).toFixed(1)} µs`,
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
    side.failure_examples.map(({ key, cause }) => [role, keyLink(job, key, of), code(cause)]),
  );
  const agreement = report.old.calls > 0 ? "No difference so far." : "No record has been compared yet.";
  return [
    report.differs ? notice("warn", "The shadow's rows differ from the live version's.") : notice("info", agreement),
    report.stopped !== null && notice("error", `The shadow has stopped: ${report.stopped}`),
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

/** @param {string} job @param {OfStage} of @param {Comparison} report @param {Offer} offer */
function decision(job, of, { new: { version } }, offer) {
  const promote = offer(
    "Promote",
    `Promote version ${version}${inStage(of)}?`,
    "The job switches to it, and keeps its state.",
    async () => {
      const { deployment, warnings } = await ask("POST", job, "shadow/promote", of);
      return [`Promoted version ${deployment.version}.`, ...warnings].join("\n");
    },
  );
  promote.className = "primary";
  const discard = offer(
    "Discard",
    `Discard version ${version}${inStage(of)}?`,
    "The shadow stops, and its report goes.",
    async () => {
      return `Discarded version ${(await ask("DELETE", job, "shadow", of)).new.version}.`;
    },
  );
  return html("div", { class: "actions" }, discard, promote);
}

/** @param {string} job @param {OfStage} of @param {Deployment[]} deployments @param {Offer} offer */
function history(job, of, deployments, offer) {
  const current = deployments.at(-1);
  const previous = deployments.find(({ number }) => number === current?.replaces);
  const standing = (current?.probation_until ?? 0) > Date.now() ? "on probation" : "live";
  const rows = deployments
    .toReversed()
    .map((one) => [
      String(one.number),
      html("span", {}, code(one.version), " ", one === current && badge(standing)),
      html("time", {}, time(one.at)),
      one.by,
      code(one.config),
      one.note,
    ]);
  const consequence = "State stays as it is, and so do the rows already written.";
  const rollBack = async () => `Rolled back to version ${(await ask("POST", job, "rollback", of)).version}.`;
  return card(
    "History",
    table(["#No.", "Version", "Deployed (UTC)", "By", "Config", "Note"], rows, empty("Nothing has been deployed.")),
    previous !== undefined &&
      html(
        "div",
        { class: "actions" },
        offer("Roll back", `Roll back to version ${previous.version}${inStage(of)}?`, consequence, rollBack),
      ),
  );
}
