// The choice of a stage, in a job that has several.

/** @import { OfStage, Status } from "./types.js" */
import { address, html } from "./dom.js";

/**
 * The stages that can be chosen. An implied stage has a dot in its name, and a job's only stage needs no choice.
 * @param {Status} status
 */
export function choices({ stages = [] }) {
  const own = stages.filter(({ name }) => !name.includes("."));
  return own.length > 1 ? own : [];
}

/** @param {URLSearchParams} place */
const showsAll = (place) => ["keys", "dead-letters"].includes(place.get("view") ?? "");

/**
 * The stage that the address names. Failing that, versions are of the first with a plugin, and keys and dead letters
 * are of all.
 * @param {Status} status @param {URLSearchParams} place @returns {OfStage}
 */
export function chooseStage(status, place) {
  const own = choices(status);
  const usual = own.find(({ version }) => version !== "") ?? own[0];
  const stage = own.find(({ name }) => name === place.get("stage")) ?? (showsAll(place) ? null : usual);
  return stage ? { stage: stage.name } : {};
}

/** Links to the same page for each stage. @param {string} job @param {Status} status @param {URLSearchParams} place */
export function stageLinks(job, status, place) {
  const [view, key, chosen] = [place.get("view"), place.get("key"), chooseStage(status, place).stage];
  /** @param {string} label @param {string} [stage] */
  const link = (label, stage) =>
    html("a", { href: address({ job, view, key, stage }), "aria-current": String(stage === chosen) }, label);
  const links = choices(status).map(({ name }) => link(name, name));
  const all = showsAll(place) && link("All stages");
  return links.length > 0 && html("nav", { "aria-label": "Stage" }, html("strong", {}, "Stage"), all, ...links);
}
