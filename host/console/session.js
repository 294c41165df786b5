// Who is signed in, and whether the server is still there and still the same process.

/** @import { Session } from "./types.js" */
import { Silence, askServer } from "./api.js";
import { button, html, moment, notice } from "./dom.js";
import { patch, repeat, reportRevoked } from "./live.js";

/** Other requests may be slow for good reason. This one reads nothing, so a hung server shows soon. */
const PATIENCE_MS = 4000;
const STARTED_AT = "mortise-started-at";

/** @type {Session | null} */
let session = null;
let clockOffset = 0;
let hasRestarted = false;

export const signedIn = () => session;
export const mayChange = () => session !== null && session.role !== "read-only";
/** The server's time, since this computer's may be wrong. */
export const now = () => Date.now() + clockOffset;

export async function greet() {
  session = await askServer("session", PATIENCE_MS);
  clockOffset = session.now - Date.now();
  const [before, startedAt] = [sessionStorage.getItem(STARTED_AT), String(session.started_at)];
  hasRestarted ||= before !== null && before !== startedAt;
  sessionStorage.setItem(STARTED_AT, startedAt);
  return session;
}

export function endSession() {
  session = null;
  hasRestarted = false;
  sessionStorage.removeItem(STARTED_AT);
}

/** Notices of a server that is silent or has restarted. */
export function serverNotices() {
  const region = html("div", { class: "server" });
  let [answeredAt, isSilent] = [now(), false];
  function draw() {
    const dismiss = button("Dismiss", () => {
      hasRestarted = false;
      draw();
    });
    const silence = ["The server does not answer. What you see is from ", moment(answeredAt), " UTC."];
    const restart = [
      "The server was restarted at ",
      moment(session?.started_at ?? null),
      " UTC. Counts, charts and logs began anew then, and any shadow has ended. ",
      dismiss,
    ];
    patch(region, html("div", {}, isSilent && notice("error", ...silence), hasRestarted && notice("warn", ...restart)));
    region.toggleAttribute("data-silent", isSilent);
  }
  repeat(region, async () => {
    try {
      [answeredAt, isSilent] = [(await greet()).now, false];
    } catch (error) {
      isSilent = error instanceof Silence;
      reportRevoked(error);
    }
    draw();
  });
  return region;
}
