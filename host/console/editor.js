// Editing the config or uploading a component, seeing the plan, and then shadowing or deploying it.

/** @import { Checked, Deployment, OfStage } from "./types.js" */
import { ask, parse, send } from "./api.js";
import { offer, plan, runs, sentence } from "./changes.js";
import { actions, address, button, card, empty, failure, hint, html } from "./dom.js";
import { inStage, named } from "./format.js";
import { chooseStage } from "./stages.js";

/** @param {File} file @returns {Promise<string>} */
function base64(file) {
  const reader = new FileReader();
  reader.readAsDataURL(file);
  return new Promise((resolve, reject) => {
    reader.onload = () => {
      const url = /** @type {string} */ (reader.result);
      resolve(url.slice(url.indexOf(",") + 1));
    };
    reader.onerror = () => {
      reject(new Error(`cannot read ${file.name}; choose it again`));
    };
  });
}

/** It is drawn once, since an update would undo the typing. @param {string} job @param {URLSearchParams} place */
export function editor(job, place) {
  const region = html("div", { class: "stack" }, empty("Loading…"));
  async function load() {
    const restart = button("Start from the running version", load);
    try {
      const of = chooseStage((await ask(job, "")).status, place);
      const running = (await ask(job, "history", of)).deployments.at(-1);
      region.replaceChildren(...(running ? form(job, of, running, restart) : [empty("Nothing has been deployed.")]));
    } catch (error) {
      region.replaceChildren(failure(error), html("div", {}, restart));
    }
  }
  void load();
  return region;
}

/** @param {string} job @param {OfStage} of @param {Deployment} running @param {HTMLElement} restart */
function form(job, of, running, restart) {
  const config = html("textarea", { rows: 10, spellcheck: "false" }, JSON.stringify(parse(running.config), null, 2));
  const file = html("input", { type: "file", accept: ".wasm" });
  const result = html("div");
  // A plan is of one draft. It goes when the draft changes, also if its answer is still on the way.
  let draft = 0;
  config.oninput = file.onchange = () => {
    draft += 1;
    result.replaceChildren();
  };
  async function check() {
    const [checked, upload] = [++draft, file.files?.[0]];
    result.replaceChildren(card("Plan", empty("Compiling and checking…")));
    let shown;
    try {
      const component = upload ? { component: await base64(upload) } : {};
      const change = { ...of, ...component, config: config.value, expect: String(running.number) };
      shown = planCard(job, of, change, running, await send(job, "POST check", {}, change));
    } catch (error) {
      shown = failure(error);
    }
    if (checked !== draft) return;
    result.replaceChildren(shown);
    shown.scrollIntoView({ block: "nearest" });
  }
  const draftCard = card(
    "New version",
    hint(`It starts from ${named(running.version)}${inStage(of)}. Nothing changes until you have seen the plan.`),
    html("label", {}, "Config, as JSON", config),
    html("label", {}, "Component, if it is to be another", file),
    actions(restart, button("Show the plan", check, "primary")),
  );
  return [draftCard, result];
}

/** @param {string} job @param {OfStage} of @param {object} change @param {Deployment} running @param {Checked} checked */
function planCard(job, of, change, running, checked) {
  // For a job of several stages, the answer has `STAGE=VERSION`.
  const version = checked.version.split("=").at(-1) ?? "";
  if (version === running.version) return card("Plan", empty("This is the version that runs."));
  const subject = named(version);
  const next = address({ job, view: "versions", ...of });
  const shadow = () => ({
    title: `Run ${subject} as a shadow${inStage(of)}?`,
    consequences: [sentence("It publishes nothing, and takes the place of any other shadow.")],
    async run() {
      await send(job, "PUT shadow", {}, change);
      return { text: `Started ${subject} as a shadow.`, next };
    },
  });
  const deploy = () => ({
    title: `Deploy ${subject}${inStage(of)}?`,
    consequences: [sentence("The job switches to it at its next commit."), ...plan(checked)],
    async run() {
      await send(job, "POST deploy", {}, change);
      return { text: `Deployed ${subject}.`, holds: runs(version), next };
    },
  });
  const choices = actions(offer(job, "Shadow", shadow), offer(job, "Deploy", deploy, "primary"));
  return card("Plan", sentence(`The change makes ${subject}, which can be deployed.`), ...plan(checked), choices);
}
