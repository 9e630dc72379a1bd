import assert from "node:assert/strict";
import * as path from "node:path";
import { test } from "node:test";
import { openWorkbench, write } from "./workbench.mjs";

const MARK = ".squiggly-error, .squiggly-warning";
const START = `import torch

model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(3):
    loss = model(torch.rand(4, 2)).sum()`;

test("a loop that is being typed", async (t) => {
  const settings = { "files.autoSave": "afterDelay", "files.autoSaveDelay": 100 };
  const prepare = (project) => write(path.join(project, "loop.py"), START);
  const editor = await openWorkbench(t, { settings, prepare });
  const { page } = editor;
  await editor.open("loop.py");
  await editor.until(async () => {
    await editor.clickOn("loss");
    await editor.command("Show or Focus Hover");
    const hover = page.locator(".monaco-hover", { hasText: "tensor" }).first();
    return hover.waitFor({ timeout: 2000 }).then(() => true, () => false); // once the server has started
  });
  await page.keyboard.press("Escape");
  await page.keyboard.press("Control+End");
  await page.evaluate((mark) => {
    const look = () => (window.hasFlashed ||= Boolean(document.querySelector(mark)));
    new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
  }, MARK);

  await page.keyboard.type("\nloss.backward()", { delay: 80 });
  await editor.see(".view-line", "reaches model");
  await page.keyboard.type("\noptimizer.step()", { delay: 80 });
  await editor.see(".view-line", "trains model");
  assert.equal(await page.evaluate(() => window.hasFlashed), false);
  await editor.screenshot("typing");

  await page.keyboard.press("Control+Home");
  await editor.see(MARK);
});
