// The choice of a stage, in a job that has several.

/** @import { OfStage, Status } from "./types.js" */
import { ask } from "./api.js";
import { address, html } from "./dom.js";

/**
 * The stages that can be chosen. An implied stage has a dot in its name, and a job's only stage needs no choice.
 * @param {Status} status
 */
function choices({ stages = [] }) {
  const own = stages.filter(({ name }) => !name.includes("."));
  return own.length > 1 ? own : [];
}

/**
 * The stage that the address names. Failing that, keys are of the first stage, versions are of the first with a
 * plugin, and dead letters are of all.
 * @param {Status} status @param {URLSearchParams} place @returns {OfStage}
 */
function choose(status, place) {
  const [own, view] = [choices(status), place.get("view")];
  const usual = own.find(({ version }) => view === "keys" || version !== "") ?? own[0];
  const stage = own.find(({ name }) => name === place.get("stage")) ?? (view === "dead-letters" ? null : usual);
  return stage ? { stage: stage.name } : {};
}

/** Ask at each drawing, since a job lists no stages while it starts. @param {string} job @param {URLSearchParams} place */
export const chosenStage = async (job, place) => choose((await ask("GET", job, "")).status, place);

/** Links to the same page for each stage. @param {string} job @param {Status} status @param {URLSearchParams} place */
export function stageLinks(job, status, place) {
  const [view, key, chosen] = [place.get("view"), place.get("key"), choose(status, place).stage];
  /** @param {string} label @param {string} [stage] */
  const link = (label, stage) =>
    html("a", { href: address({ job, view, key, stage }), "aria-current": String(stage === chosen) }, label);
  const links = choices(status).map(({ name }) => link(name, name));
  const all = view === "dead-letters" && link("All stages");
  return links.length > 0 && html("nav", { "aria-label": "Stage" }, html("strong", {}, "Stage"), all, ...links);
}
