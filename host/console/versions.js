// The versions that a job has run, its shadow and its revisit, and the ways back.

/** @import { Deployment, OfStage, Status } from "./types.js" */
import { ask, ifMissing, send } from "./api.js";
import { offer, runs, sentence } from "./changes.js";
import { actions, badge, card, code, empty, hint, html, moment, notice, prose, table } from "./dom.js";
import { NONE, count, counted, inStage, named, time } from "./format.js";
import { live } from "./live.js";
import { now } from "./session.js";
import { shadowCard } from "./shadow.js";
import { chooseStage } from "./stages.js";

/** @param {string} job @param {URLSearchParams} place */
export function versions(job, place) {
  return live(async () => {
    const { status } = await ask(job, "");
    const of = chooseStage(status, place);
    const [{ deployments }, shadow] = await Promise.all([
      ask(job, "history", of),
      ask(job, "shadow", of).catch(ifMissing),
    ]);
    const current = deployments.at(-1);
    return [shadowCard(job, of, shadow), history(job, of, deployments), !!current && revisit(job, of, status, current)];
  });
}

/** @param {string} job @param {OfStage} of @param {Deployment[]} deployments */
function history(job, of, deployments) {
  const current = deployments.at(-1);
  const previous = deployments.find(({ number }) => number === current?.replaces);
  const standing = (current?.probation_until ?? 0) > now() ? "on probation" : "live";
  const rows = deployments
    .toReversed()
    .map((one) => [
      String(one.number),
      html("span", {}, code(one.version || NONE), " ", one === current && badge(standing)),
      moment(one.at),
      one.by,
      code(one.config),
      html("div", { class: "wide" }, ...[one.note ?? [], one.shape_changes ?? []].flat().map(sentence)),
    ]);
  return card(
    "History",
    table(["#No.", "Version", "Deployed (UTC)", "By", "Config", "Note"], rows, empty("Nothing has been deployed.")),
    !!current && !!previous && waysBack(job, of, current, previous),
  );
}

/** @param {string} job @param {OfStage} of @param {Deployment} current @param {Deployment} previous */
function waysBack(job, of, current, previous) {
  const [target, expected] = [named(previous.version), { ...of, expect: String(current.number) }];
  const configs = () => table(["Config now", "Config then"], [[code(current.config), code(previous.config)]]);
  const plain = () => ({
    title: `Roll back to ${target}${inStage(of)}?`,
    consequences: [
      sentence("State stays as it is, and so do the rows already written."),
      ...(current.shape_changes ?? []).map((change) => sentence(`This is undone: ${change}`)),
      configs(),
    ],
    async run() {
      await send(job, "POST rollback", expected);
      return { text: `Rolled back to ${target}.`, holds: runs(previous.version) };
    },
  });
  const rewind = (/** @type {boolean} */ dry_run) => send(job, "POST rollback-with-state", expected, { dry_run });
  async function withState() {
    const { savepoint, repeats } = await rewind(true);
    return {
      title: `Roll back to ${target}${inStage(of)}, and to its state?`,
      consequences: [
        sentence(`State returns to that of ${time(savepoint.taken_at).replace("\u00a0", " ")} UTC.`),
        ...repeats.map((repeat) => notice("warn", ...prose(repeat))),
        configs(),
      ],
      async run() {
        await rewind(false);
        return { text: `Rolled back to ${target} and its state.`, holds: runs(previous.version) };
      },
    };
  }
  // The version before cannot read state that has been migrated.
  const hasMigrated = previous.state_version < current.state_version;
  return actions(
    current.savepoint !== null && offer(job, "Roll back with state", withState),
    !hasMigrated && offer(job, "Roll back", plain),
  );
}

/** How far each stage's last revisit has come. @param {Status} status */
export function revisitProgress({ revisits = [], stages = [], shards, keys: jobKeys }) {
  return revisits.map(({ stage, keys, shards_done }) => {
    const all = Math.max(stages.find(({ name }) => name === stage)?.keys ?? jobKeys, keys);
    const place = `The revisit${inStage({ stage })}`;
    if (shards_done >= shards.length) return hint(`${place} has finished, after ${counted(keys, "key")}.`);
    const text = `${place} has reached ${count(keys)} of ${counted(all, "key")}. `;
    return html("p", {}, text, html("progress", { value: keys, max: all, "aria-label": place }));
  });
}

/** @param {string} job @param {OfStage} of @param {Status} status @param {Deployment} current */
function revisit(job, of, status, current) {
  const own = (status.revisits ?? []).filter(({ stage }) => !of.stage || stage === of.stage);
  const isUnderWay = own.some(({ shards_done }) => shards_done < status.shards.length);
  const start = () => ({
    title: `Revisit every key${inStage(of)}?`,
    consequences: [sentence("The running version is applied to each stored key, which may emit rows.")],
    async run() {
      await send(job, "POST revisit", { ...of, expect: String(current.number) }, {});
      return { text: "The revisit has begun." };
    },
  });
  const cancel = () => ({
    title: `End the revisit${inStage(of)}?`,
    consequences: [sentence("The keys that it has reached stay as it left them.")],
    async run() {
      await send(job, "DELETE revisit", of);
      return { text: "The revisit was ended." };
    },
  });
  return card(
    "Revisit",
    own.length === 0 && hint("A revisit applies the running version to the keys that are already stored."),
    ...revisitProgress({ ...status, revisits: own }),
    actions(isUnderWay ? offer(job, "End the revisit", cancel) : offer(job, "Revisit", start)),
  );
}
