// Requests to the server that the page came from.

/** @import { Answers, Job } from "./types.js" */

const TOKEN = "mortise-token";
const PATIENCE_MS = 30_000;

/** The token lasts as long as the tab, and is never part of an address. */
export const session = {
  isOpen: () => sessionStorage.getItem(TOKEN) !== null,
  /** @param {string} token */
  async open(token) {
    await request("GET", "jobs", token);
    sessionStorage.setItem(TOKEN, token);
  },
  close() {
    sessionStorage.removeItem(TOKEN);
  },
};

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * For a number that a double would change. It computes as the nearest double, and prints as it was written.
 * @param {string} source
 */
const exact = (source) => ({
  valueOf: () => Number(source),
  toString: () => source,
  toJSON: () => JSON.rawJSON?.(source),
});

/** @param {string} text */
function parse(text) {
  return JSON.parse(text, (_key, value, { source }) =>
    typeof value === "number" && String(value) !== source ? exact(source) : value,
  );
}

/** @param {string} method @param {string} path */
async function request(method, path, token = sessionStorage.getItem(TOKEN) ?? "") {
  // A change may wait long for its commit, and giving up would not undo it.
  const signal = method === "GET" ? AbortSignal.timeout(PATIENCE_MS) : null;
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(`api/v1/${path}`, { method, headers, signal }).catch(() => {
    throw new Error("the server does not answer; check that it runs");
  });
  if (response.headers.get("content-type") !== "application/json") {
    throw new Error(`something in front of the server answered with status ${String(response.status)}`);
  }
  const body = parse(await response.text());
  if (!response.ok) throw new Refusal(response.status, /** @type {{ message: string }} */ (body).message);
  return body;
}

export const listJobs = async () => /** @type {Job[]} */ (await request("GET", "jobs"));

/**
 * @template {keyof Answers} Route
 * @param {"GET" | "POST" | "DELETE"} method @param {string} job @param {Route} route
 * @param {Record<string, string>} query
 */
export async function ask(method, job, route, query = {}) {
  const path = ["jobs", encodeURIComponent(job), route].filter(Boolean).join("/");
  return /** @type {Answers[Route]} */ (await request(method, `${path}?${String(new URLSearchParams(query))}`));
}

/** For `catch`, where it is no error that something does not exist. @param {unknown} error */
export function ifMissing(error) {
  if (error instanceof Refusal && error.status === 404) return null;
  throw error;
}
