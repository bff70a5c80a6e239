// What the browser tests share: a project for each, and a person's steps.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Project, call, launch, visit } from "./rig.mjs";

const browser = await launch();
after(() => browser.close());

/** A test with a project of its own, in which no page may have an error or load from elsewhere. */
export function scenario(name, steps) {
  test(name, async (context) => {
    const [project, pages] = [await Project.create(), []];
    async function open(address, options) {
      const page = await visit(browser, address, options);
      pages.push([page, address.split(/[?#]/)[0]]);
      return page;
    }
    try {
      await steps(project, open, context);
      for (const [page, own] of pages) {
        assert.deepEqual(page.complaints, []);
        assert.deepEqual(page.asked.filter((it) => !it.startsWith(own) && !/^(blob|data):/.test(it)), []);
      }
    } catch (error) {
      for (const [page] of pages) context.diagnostic(`The page showed: ${(await page.innerText("body").catch(String)).slice(0, 3000)}`);
      throw error;
    } finally {
      for (const [page] of pages) await page.close();
      await project.remove();
    }
  });
}

/** Waits until an element is in sight, and has this text if one is given. */
export const sees = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

/** Waits until a task's card or row has this look. */
export const looks = (page, id, look) => sees(page, `[data-id="${id}"][data-tone="${look}"]`);

export const click = (page, name) => page.getByRole("button", { name, exact: true }).last().click();

/** Takes an action by its key, and confirms it. */
export async function decide(page, key, text) {
  await sees(page, `[aria-keyshortcuts="${key}"]`);
  await page.keyboard.press(key);
  if (text) await page.keyboard.type(text);
  await page.keyboard.press(text ? "Control+Enter" : "Enter");
  await page.locator("dialog").waitFor({ state: "detached" });
}

export const write = (path, content) => call("write", { path, content });
