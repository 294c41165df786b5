// Shows what the address asks for: `#job=NAME&view=VIEW&key=KEY&stage=STAGE`, `#view=VIEW`, or the list of jobs.

/** @import { Child } from "./dom.js" */
/** @import { Session } from "./types.js" */
import { audit, tenants } from "./admin.js";
import { Refusal, token } from "./api.js";
import { outcome, tell } from "./changes.js";
import { address, badge, button, code, failure, hint, html, question } from "./dom.js";
import { jobPage } from "./job.js";
import { jobs } from "./jobs.js";
import { endSession, greet, serverNotices, signedIn } from "./session.js";

const RETRY_MS = 2000;
const JOBS = { view: null, label: "Jobs", draw: jobs };

/** @param {Session} session */
const pagesFor = ({ has_tenants, role }) => [
  JOBS,
  ...(has_tenants ? [{ view: "tenants", label: "Tenants", draw: tenants }] : []),
  ...(has_tenants && role === "admin" ? [{ view: "audit", label: "Audit log", draw: audit }] : []),
];

/** @param {Session} session */
function menu(session) {
  const links = pagesFor(session).map(({ view, label }) => html("a", { href: address({ view }) }, label));
  const exit = button("Sign out", () => {
    signIn(null);
  });
  const { name, tenant, role } = session;
  const who = hint(
    "Signed in as ",
    html("strong", {}, name),
    tenant !== null && tenant !== name && ` of ${tenant}`,
    " ",
    badge(role),
  );
  return [html("nav", { "aria-label": "Server" }, ...links), html("div", { class: "who" }, who, exit)];
}

/** @param {string} title @param {Child[]} content */
function show(title, ...content) {
  document.title = `${title} · Mortise`;
  const home = html("a", { href: "#", class: "home" }, html("img", { src: "console/icon.svg", alt: "" }), "Mortise");
  const session = signedIn();
  const header = html("header", {}, home, ...(session ? menu(session) : []));
  document.body.replaceChildren(header, ...(session ? [serverNotices()] : []), html("main", {}, ...content), outcome);
}

/** @param {Child} reason */
function signIn(reason) {
  token.forget();
  endSession();
  tell(null);
  const form = question("Token", { type: "password", required: "", pattern: "[ -~]+" }, "Sign in", (secret) => {
    token.keep(secret.trim());
    greet().then(route, (/** @type {unknown} */ error) => {
      const isUnknown = error instanceof Refusal && error.status === 401;
      signIn(failure(isUnknown ? "This token is unknown or revoked." : error));
    });
  });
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

/** After a reload, the tab has a token and does not know whose it is. */
function resume() {
  greet().then(route, (/** @type {unknown} */ error) => {
    if (error instanceof Refusal && error.status === 401) dispatchEvent(new Event("revoked"));
    else {
      show("No answer", failure(error));
      setTimeout(route, RETRY_MS);
    }
  });
}

/** `mortise demo` prints an address with its token. Elsewhere, a stranger's link could sign the user in as the stranger. */
function takeTokenFromAddress() {
  const place = new URLSearchParams(location.hash.slice(1));
  const secret = place.get("token");
  if (secret === null) return;
  if (location.hostname === "127.0.0.1" && !signedIn()) token.keep(secret);
  place.delete("token");
  history.replaceState(null, "", `#${place.toString()}`);
}

function route() {
  takeTokenFromAddress();
  const [place, session] = [new URLSearchParams(location.hash.slice(1)), signedIn()];
  const job = place.get("job");
  if (!JSON.rawJSON) show("Old browser", failure("This browser would round large numbers. Use a newer one."));
  else if (!token.isKept()) signIn(null);
  else if (!session) resume();
  else if (job) {
    const { title, content } = jobPage(job, place);
    show(title, ...content);
  } else {
    const { label, draw } = pagesFor(session).find(({ view }) => view === place.get("view")) ?? JOBS;
    show(label, html("div", { class: "title" }, html("h1", {}, label)), draw());
  }
}

addEventListener("hashchange", route);
addEventListener("revoked", () => {
  if (token.isKept()) signIn(failure("The token is no longer valid. Sign in with another."));
});
route();
