// Shows what the address asks for: `#job=NAME&view=VIEW&key=KEY&stage=STAGE`, or the list of jobs.

/** @import { Child } from "./dom.js" */
/** @import { Status } from "./types.js" */
import { Refusal, ask, session } from "./api.js";
import { address, badge, button, code, failure, hint, html, notice, question } from "./dom.js";
import { jobs } from "./jobs.js";
import { keys } from "./keys.js";
import { letters } from "./letters.js";
import { live, patch } from "./live.js";
import { logs } from "./logs.js";
import { overview } from "./overview.js";
import { stageLinks } from "./stages.js";
import { versions } from "./versions.js";

const OVERVIEW = { view: "overview", label: "Overview", draw: overview, byStage: false };
const VIEWS = [
  OVERVIEW,
  { view: "keys", label: "Keys", draw: keys, byStage: true },
  { view: "dead-letters", label: "Dead letters", draw: letters, byStage: true },
  { view: "logs", label: "Logs", draw: logs, byStage: false },
  { view: "versions", label: "Versions", draw: versions, byStage: true },
];

/** @param {string} title @param {Child[]} content */
function show(title, ...content) {
  document.title = `${title} · Mortise`;
  const home = html("a", { href: "#" }, html("img", { src: "console/icon.svg", alt: "" }), "Mortise");
  const exit = button("Sign out", () => {
    signIn(null);
  });
  document.body.replaceChildren(html("header", {}, home, session.isOpen() && exit), html("main", {}, ...content));
}

/** @param {Child} reason */
function signIn(reason) {
  session.close();
  const form = question("Token", { type: "password", required: "", pattern: "[ -~]+" }, "Sign in", (token) =>
    session.open(token.trim()).then(route, (/** @type {unknown} */ error) => {
      const isUnknown = error instanceof Refusal && error.status === 401;
      signIn(failure(isUnknown ? "This token is unknown or revoked." : error));
    }),
  );
  const help = hint(
    "A server keeps its first token in the file ",
    code("admin-token"),
    " of its data folder. For ",
    code("mortise run"),
    ", use the ",
    code("MORTISE_TOKEN"),
    " that it was started with.",
  );
  show("Sign in", html("div", { class: "card sign-in" }, html("h1", {}, "Sign in"), reason, form, help));
  form.querySelector("input")?.focus();
}

/** @param {string} job @param {(status: Status) => void} onStatus */
function heading(job, onStatus) {
  return live(async () => {
    const { status } = await ask("GET", job, "");
    const { phase, version, cause, warning, restored } = status;
    onStatus(status);
    return [
      html(
        "div",
        { class: "title" },
        html("h1", {}, job),
        badge(phase),
        version !== "" && hint("version ", code(version)),
      ),
      cause !== null && notice(phase === "failed" ? "error" : "warn", cause),
      warning !== null && notice("warn", warning),
      restored !== null && notice("info", `Restoring state: ${(restored * 100).toFixed(0)}%`),
    ];
  });
}

/** @param {string} job @param {URLSearchParams} place */
function showJob(job, place) {
  const chosen = VIEWS.find(({ view }) => view === place.get("view")) ?? OVERVIEW;
  const tabs = VIEWS.map(({ view, label }) =>
    html("a", { href: address({ job, view }), "aria-current": view === chosen.view ? "page" : "false" }, label),
  );
  const back = html("a", { href: "#", class: "back" }, "All jobs");
  const stages = html("div");
  const top = heading(job, (status) => {
    patch(stages, html("div", {}, chosen.byStage && stageLinks(job, status, place)));
  });
  show(`${chosen.label} · ${job}`, back, top, html("nav", {}, ...tabs), stages, chosen.draw(job, place));
  // The keyboard goes on from here, rather than from the top of the page.
  (document.querySelector("input") ?? tabs[VIEWS.indexOf(chosen)])?.focus();
}

function route() {
  const place = new URLSearchParams(location.hash.slice(1));
  const job = place.get("job");
  if (!JSON.rawJSON) show("Old browser", failure("This browser would round large numbers. Use a newer one."));
  else if (!session.isOpen()) signIn(null);
  else if (job) showJob(job, place);
  else show("Jobs", html("div", { class: "title" }, html("h1", {}, "Jobs")), jobs());
}

addEventListener("hashchange", route);
addEventListener("revoked", () => {
  signIn(failure("The token is no longer valid. Sign in with another."));
});
route();
