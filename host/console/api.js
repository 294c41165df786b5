// Requests to the server that the page came from.

/** @import { Answers, Changes, ServerAnswers } from "./types.js" */

const TOKEN = "mortise-token";
const PATIENCE_MS = 30_000;

/** The token lasts as long as the tab, and is never part of a request's address. */
export const token = {
  isKept: () => sessionStorage.getItem(TOKEN) !== null,
  /** @param {string} secret */
  keep(secret) {
    sessionStorage.setItem(TOKEN, secret);
  },
  forget() {
    sessionStorage.removeItem(TOKEN);
  },
};

/** The server has answered, and said no. */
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
export function parse(text) {
  return JSON.parse(text, (_key, value, { source }) =>
    typeof value === "number" && String(value) !== source ? exact(source) : value,
  );
}

/** No answer came, or none from Mortise. */
export class Silence extends Error {}

/** @param {string} path @param {RequestInit} init */
async function request(path, init) {
  const headers = {
    authorization: `Bearer ${sessionStorage.getItem(TOKEN) ?? ""}`,
    "content-type": "application/json",
  };
  const silent = () => {
    throw new Silence("the server does not answer; check that it runs");
  };
  const response = await fetch(`api/v1/${path}`, { ...init, headers }).catch(silent);
  if (response.headers.get("content-type") !== "application/json") {
    throw new Silence(`something in front of the server answered with status ${String(response.status)}`);
  }
  const body = parse(await response.text().catch(silent));
  if (response.ok) return body;
  const { status, message } = /** @type {{ status?: number, message?: string }} */ (body);
  if (status !== response.status || message === undefined) return silent();
  throw new Refusal(status, message);
}

/** @typedef {Record<string, string>} Query */

/** @param {string} job @param {string} route @param {Query} query */
const pathOf = (job, route, query) =>
  `${["jobs", encodeURIComponent(job), route].filter(Boolean).join("/")}?${String(new URLSearchParams(query))}`;

/** @template {keyof ServerAnswers} Route @param {Route} route */
export async function askServer(route, patienceMs = PATIENCE_MS) {
  return /** @type {ServerAnswers[Route]} */ (await request(route, { signal: AbortSignal.timeout(patienceMs) }));
}

/** @template {keyof Answers} Route @param {string} job @param {Route} route @param {Query} query */
export async function ask(job, route, query = {}) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  return /** @type {Answers[Route]} */ (await request(pathOf(job, route, query), { signal }));
}

/**
 * A change may wait long for its commit, and giving up would not undo it, so it has no time limit.
 * @template {keyof Changes} Request
 * @param {string} job @param {Request} asked a method and a route @param {Query} query @param {object} [body]
 */
export async function send(job, asked, query = {}, body) {
  const [method = "", route = ""] = asked.split(" ");
  const init = { method, body: body ? JSON.stringify(body) : null };
  return /** @type {Changes[Request]} */ (await request(pathOf(job, route, query), init));
}

/** For `catch`, where it is no error that something does not exist. @param {unknown} error */
export function ifMissing(error) {
  if (error instanceof Refusal && error.status === 404) return null;
  throw error;
}
