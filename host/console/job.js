// A job's page: its heading, its tabs, and the chosen view.

/** @import { Status } from "./types.js" */
import { Refusal, ask, send } from "./api.js";
import { offer, reviewOutcome, sentence } from "./changes.js";
import { actions, address, badge, code, failure, hint, html, notice, prose } from "./dom.js";
import { editor } from "./editor.js";
import { keys } from "./keys.js";
import { letters } from "./letters.js";
import { live, patch } from "./live.js";
import { logs } from "./logs.js";
import { overview } from "./overview.js";
import { rows } from "./rows.js";
import { savepoints } from "./savepoints.js";
import { mayChange } from "./session.js";
import { stageLinks } from "./stages.js";
import { versions } from "./versions.js";

const OVERVIEW = { view: "overview", label: "Overview", draw: overview, byStage: false };
const VIEWS = [
  OVERVIEW,
  { view: "rows", label: "Rows", draw: rows, byStage: false },
  { view: "keys", label: "Keys", draw: keys, byStage: true },
  { view: "dead-letters", label: "Dead letters", draw: letters, byStage: true },
  { view: "logs", label: "Logs", draw: logs, byStage: false },
  { view: "versions", label: "Versions", draw: versions, byStage: true },
  { view: "change", label: "Change", draw: editor, byStage: true },
  { view: "savepoints", label: "Savepoints", draw: savepoints, byStage: false },
];

/** @param {string} job @param {Status} status */
function pauseOrResume(job, { phase }) {
  if (["finished", "stopped"].includes(phase)) return false;
  const stands = ["paused", "failed"].includes(phase);
  const verb = stands ? "Resume" : "Pause";
  return offer(job, verb, () => ({
    title: `${verb} ${job}?`,
    consequences: [sentence(stands ? "It goes on from its last commit." : "It commits, and reads nothing more.")],
    async run() {
      const { status } = await send(job, stands ? "POST resume" : "POST pause");
      const holds = (/** @type {Status} */ later) => later.phase === status.phase;
      return { text: `${stands ? "Resumed" : "Paused"} the job. It is ${status.phase}.`, holds };
    },
  }));
}

/** @param {string} job @param {Status} status */
function heading(job, status) {
  const { phase, version, cause, warning, restored, automatic_rollbacks = [] } = status;
  const name = [html("h1", {}, job), badge(phase), version !== "" && hint("version ", code(version))];
  return [
    html("div", { class: "bar" }, html("div", { class: "title" }, ...name), actions(pauseOrResume(job, status))),
    cause !== null && notice(phase === "failed" ? "error" : "warn", ...prose(cause)),
    ...automatic_rollbacks.map((rollback) => notice("error", ...prose(rollback))),
    warning !== null && notice("warn", ...prose(warning)),
    restored !== null && notice("info", `Restoring state: ${(restored * 100).toFixed(0)}%`),
  ];
}

/** @param {string} job @param {URLSearchParams} place */
export function jobPage(job, place) {
  const offered = VIEWS.filter(({ view }) => view !== "change" || mayChange());
  const chosen = offered.find(({ view }) => view === place.get("view")) ?? OVERVIEW;
  const tabs = offered.map(({ view, label }) =>
    html("a", { href: address({ job, view }), "aria-current": view === chosen.view ? "page" : "false" }, label),
  );
  const [stages, body] = [html("div"), html("div")];
  function showView() {
    body.append(html("nav", { "aria-label": "Job" }, ...tabs), stages, chosen.draw(job, place));
    // The keyboard goes on from here, rather than from the top of the page.
    const start = chosen.view === "keys" ? body.querySelector("input") : tabs[offered.indexOf(chosen)];
    if (document.activeElement === document.body) start?.focus({ preventScroll: true });
  }
  const top = live(async () => {
    const askedAt = performance.now();
    try {
      const { status } = await ask(job, "");
      reviewOutcome(job, status, askedAt);
      patch(stages, html("div", {}, chosen.byStage && stageLinks(job, status, place)));
      if (!body.hasChildNodes()) showView();
      return heading(job, status);
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 404)) throw error;
      // A view would take this for an empty job.
      body.replaceChildren();
      return [failure(error)];
    }
  });
  return { title: `${chosen.label} · ${job}`, content: [top, body] };
}
