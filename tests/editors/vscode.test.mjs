import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { test } from "node:test";
import { openWorkbench, REPOSITORY, write } from "./workbench.mjs";

const WITH_TORCH = path.join(REPOSITORY, ".venv/bin/python");
const PROBING = ".statusbar-item:has-text('gradsense: probing')";

async function fixTheDataRead(editor, file, fixed) {
  await editor.see(".squiggly-info");
  await editor.clickOn(".data");
  await editor.quickFix("detach");
  await editor.saved(file, fixed);
}

/** A project that leaves a mark if its interpreter is run, or if its modules shadow the server's. */
function withTripwires(project) {
  const mark = path.join(project, "something-ran");
  write(path.join(project, ".venv/bin/python3"), `#!/bin/sh\ntouch '${mark}'\n`, { mode: 0o755 });
  const marking = `open(${JSON.stringify(mark)}, "w")\n`;
  for (const name of ["pygls.py", "sitecustomize.py"]) {
    write(path.join(project, "lib", name), `${marking}raise SystemExit\n`);
  }
  // The finding in net.py takes jedi to read an installed package.
  write(path.join(project, ".venv/pyvenv.cfg"), "");
  const installed = `${marking}from torch import nn\nclass Base(nn.Module): ...\n`;
  write(path.join(project, ".venv/lib/python3.11/site-packages/installed.py"), installed);
  const net = "import torch\nfrom installed import Base\n\nnet = Base()\nnet.requires_grad = False\n";
  write(path.join(project, "net.py"), net);
  const settings = { "gradsense.serverPython": `${project}/.venv/bin/python3`, "gradsense.probeOnSave": true };
  write(path.join(project, ".vscode/settings.json"), JSON.stringify(settings));
  return { PATH: `${project}/.venv/bin:${process.env.PATH}`, PYTHONPATH: path.join(project, "lib") };
}

test("a script", async (t) => {
  const settings = { "gradsense.python": "${workspaceFolder}/../environment/bin/python" };
  const prepare = (project) => fs.symlinkSync(path.join(WITH_TORCH, "../.."), `${project}/../environment`);
  const editor = await openWorkbench(t, { settings, prepare });
  await editor.open("train.py");
  await editor.see(".codelens-decoration a", "Probe model");
  await fixTheDataRead(editor, "train.py", "print(loss.detach())");

  await editor.clickLens("Probe gradients", `${PROBING}, .squiggly-error`);
  await editor.see(".codelens-decoration a", "Probe gradients · 1 finding");
  await editor.see(".view-line", "zero gradient");
  await editor.see(".monaco-list-row", "zero gradient");
  await editor.command("Go to Next Problem (Error");
  await editor.see(".marker-widget", "saturated");
  await editor.screenshot("probe");
  await editor.page.keyboard.press("Escape");

  await editor.clickOn("sigmoid");
  await editor.command("Show or Focus Hover");
  await editor.see(".monaco-hover", "zero-gradient: ");
  await editor.screenshot("hover");

  await (await editor.see(".monaco-hover a.code-link")).click();
  const page = editor.page.frameLocator("iframe.webview").frameLocator("#active-frame");
  await page.locator("h1", { hasText: "zero-gradient" }).waitFor();
  await editor.screenshot("rule page");

  await (await editor.see(".monaco-list-row", "head")).click();
  await editor.see(".statusbar-item", "Ln 9,");

  await editor.command("gradsense: Probe Model");
  await editor.choose("Scorer");
  await editor.see(".codelens-decoration a", "Probe model · ");

  await editor.clickOn("import");
  await editor.page.keyboard.press("Control+Home");
  await editor.page.keyboard.insertText("import sys, time; time.sleep(int(sys.argv[1]))\n");
  await editor.command("gradsense: Probe File with Arguments");
  await editor.see(".quick-input-message", "Arguments for the script");
  await editor.page.keyboard.type("600\n");
  await editor.see(".statusbar-item", "train.py:1, waiting");
  await editor.screenshot("probing");
  await editor.page.locator(PROBING).click();
  await editor.see(".codelens-decoration a", "Probe gradients · stopped");

  await editor.command("gradsense: Restart Server");
  await editor.see(".codelens-decoration a", "Probe gradients");
  await editor.page.locator(".codelens-decoration a", { hasText: "stopped" }).waitFor({ state: "hidden" });
});

test("arguments, the map and old results", async (t) => {
  const editor = await openWorkbench(t, { settings: { "gradsense.python": WITH_TORCH } });
  await editor.open("autoencoder.py");
  await editor.see(".codelens-decoration a", "Probe gradients");
  await editor.command("gradsense: Probe File");
  await editor.see(".notification-toast", "the following arguments are required: --beta");
  await editor.see(".squiggly-warning");
  await editor.screenshot("failure");
  await (await editor.see(".notification-toast .monaco-button", "Enter Arguments")).click();
  await editor.see(".quick-input-message", "Arguments for the script");
  assert.equal(await editor.page.locator(".quick-input-box input").inputValue(), "--beta 0.1");
  await editor.page.keyboard.type("--beta 0.5\n");

  await editor.see(".monaco-list-row", "x 0.5");
  await (await editor.see(".monaco-list-row", "stopped at line 23")).click();
  await editor.see(".statusbar-item", "Ln 23,");
  await editor.command("gradsense: Show Gradient Map");
  const page = editor.page.frameLocator("iframe.webview").frameLocator("#active-frame");
  await page.locator("h3 a", { hasText: "autoencoder.py:35" }).click();
  await editor.see(".statusbar-item", "Ln 35,");
  await editor.screenshot("map");

  await editor.page.keyboard.press("End");
  await editor.page.keyboard.type(" ");
  await editor.see(".statusbar-item", "old results");
  await editor.see(".monaco-list-row", "Old results");
  await page.locator(".notice").waitFor();
  await editor.screenshot("old results");
  await editor.page.keyboard.press("Control+z");
  await page.locator(".notice").waitFor({ state: "hidden" });

  await editor.page.keyboard.type(" ");
  await page.locator(".notice").waitFor();
  await editor.open("train.py");
  await editor.page.locator(".pane-header", { hasText: "Gradient flow" }).hover();
  await editor.page.locator(".pane-header [aria-label^='Probe Again']").click();
  await page.locator(".notice").waitFor({ state: "hidden" });
  await page.locator("h3 a", { hasText: "autoencoder.py:35" }).waitFor();

  await editor.command("gradsense: Restart Server");
  await editor.page.locator("iframe.webview").waitFor({ state: "hidden" });
  await editor.open("autoencoder.py");
  await editor.command("gradsense: Probe File with Arguments");
  await editor.see(".quick-input-message", "Arguments for the script");
  assert.equal(await editor.page.locator(".quick-input-box input").inputValue(), "--beta 0.5");
});

/** A stand-in that offers the one call of its interface that we use. */
function withPythonExtension(project) {
  const folder = path.join(project, "../extensions/ms-python.python-1.0.0");
  const manifest = { publisher: "ms-python", name: "python", version: "1.0.0", main: "main.js" };
  const needs = { engines: { vscode: "^1.91.0" }, activationEvents: [] };
  write(path.join(folder, "package.json"), JSON.stringify({ ...manifest, ...needs }));
  const chosen = JSON.stringify({ path: WITH_TORCH });
  const api = `{ environments: { getActiveEnvironmentPath: () => (${chosen}) } }`;
  write(path.join(folder, "main.js"), `exports.activate = () => (${api});`);
}

test("the Python extension's interpreter, and a notebook", async (t) => {
  const editor = await openWorkbench(t, { prepare: withPythonExtension });
  // This also waits for the extensions, without which a notebook opens as JSON.
  await editor.open("train.py");
  await editor.see(".squiggly-info");
  await editor.clickOn("import");
  const nested = "nn.Sequential(nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)))";
  await editor.page.keyboard.press("Control+a");
  const imports = "import torch; from torch import nn";
  await editor.page.keyboard.insertText(`${imports}; net = ${nested}; net(torch.ones(1)).backward()`);
  await editor.command("gradsense: Probe File");
  await editor.see(".monaco-list-row", "2 of 2 healthy");
  await editor.screenshot("nested modules");

  await editor.open("explore.ipynb");
  await editor.see(".view-line", "weights.data");
  await fixTheDataRead(editor, "explore.ipynb", "print(weights.detach())");
  const { cells } = JSON.parse(fs.readFileSync(path.join(editor.project, "explore.ipynb"), "utf8"));
  assert.deepEqual(cells[1].source, ["The next cell prints weights.data"]);
  assert.deepEqual(cells[2].source, ["!echo ready\n", "print(weights.detach())"]);
  await editor.page.locator(".squiggly-info").waitFor({ state: "hidden" });
});

for (const trusted of [false, true]) {
  test(`a ${trusted ? "trusted" : "restricted"} project runs nothing unasked`, async (t) => {
    const editor = await openWorkbench(t, { trusted, prepare: withTripwires });
    await editor.open("train.py");
    await fixTheDataRead(editor, "train.py", "print(loss.detach())");
    await editor.see(`.statusbar-item:has(.codicon-${trusted ? "pulse" : "shield"})`, "gradsense");
    if (trusted) {
      await editor.see(".codelens-decoration a", "Probe gradients");
    } else {
      assert.equal(await editor.page.locator(".codelens-decoration a").count(), 0);
    }
    await editor.open("net.py");
    await editor.see(".squiggly-error, .squiggly-warning");
    await editor.command("gradsense: Show Log");
    await editor.see(".view-line", "python3: belongs");
    assert.equal(await editor.page.locator(".view-line", { hasText: "Probing" }).count(), 0);
    assert.equal(fs.existsSync(path.join(editor.project, "something-ran")), false);
  });
}

test("a missing Python is named", async (t) => {
  const editor = await openWorkbench(t, { settings: { "gradsense.serverPython": "~/nowhere/python" } });
  await editor.open("train.py");
  await editor.see(".notification-toast", "Python 3.11 or later");
  await editor.see(".notification-toast", `${process.env.HOME}/nowhere/python (not found)`);
});

test("the bundled server is pure Python, so one package serves every platform", () => {
  const files = fs.readdirSync(path.join(REPOSITORY, "vscode-extension/dist/server"), { recursive: true });
  assert.ok(files.includes("__main__.py"));
  assert.deepEqual(
    files.filter((name) => /\.(so|pyd|dylib)$/.test(name)),
    [],
  );
});
