// What the address that `mortise demo` prints leads to.

import assert from "node:assert/strict";
import { page, scene, sees, visit } from "./browser.js";

export const demo = {
  async "signed in by its address"() {
    await visit({ job: "order-demo", token: scene("token") });
    await page.getByRole("heading", { name: "order-demo" }).waitFor();
    await sees("payments");
    assert.equal(page.url(), `${scene("url")}/#job=order-demo`);
  },
};
