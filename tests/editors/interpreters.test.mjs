// Which Python runs the server, and which a probe.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { test } from "node:test";
import { openWorkbench, REPOSITORY, write } from "./workbench.mjs";

const PYTHON = path.join(REPOSITORY, ".venv/bin/python");
const EXTENSION = path.join(REPOSITORY, "vscode-extension");

function script(file, command) {
  write(file, `#!/bin/sh\n${command}\n`, { mode: 0o755 });
  return file;
}

/** An interpreter that leaves a mark beside itself when it is run. */
function marking(file) {
  return script(file, `touch "$0.ran"\nexec '${PYTHON}' "$@"`);
}

/** Every program of this machine, but for a Python, in whose place stands one that says it is 3.9. */
function pathWithOldPython(project) {
  const tools = path.join(project, "../tools");
  const aged = "import sys; sys.version_info = (3, 9, 6); exec(sys.argv[-1])";
  script(path.join(tools, "python3"), `exec '${PYTHON}' -c '${aged}' "$@"`);
  const seen = new Set();
  for (const folder of process.env.PATH.split(path.delimiter).filter((entry) => fs.existsSync(entry))) {
    for (const name of fs.readdirSync(folder).filter((one) => !one.startsWith("python") && !seen.has(one))) {
      fs.symlinkSync(path.resolve(folder, name), path.join(tools, name));
      seen.add(name);
    }
  }
  // code-server finds its files by the folder that it is started from.
  const editor = path.join(REPOSITORY, ".cache/editors/code-server/bin");
  return { PATH: `${editor}:${tools}`, VIRTUAL_ENV: "", CONDA_PREFIX: "" };
}

/** `activate` is written to a file, so it can use only `vscode` and its argument. */
function standIn(project, id, activate, given, commands = []) {
  const [publisher, name] = id.split(".");
  const folder = path.join(project, `../extensions/${id}-1.0.0`);
  const manifest = { publisher, name, version: "1.0.0", main: "main.js", engines: { vscode: "^1.91.0" } };
  const contributes = { commands: commands.map((command) => ({ command, title: `Select ${command}` })) };
  write(
    path.join(folder, "package.json"),
    JSON.stringify({ ...manifest, contributes, activationEvents: ["*"] }),
  );
  const main = `exports.activate = () => (${activate})(require("vscode"), ${JSON.stringify(given)});`;
  write(path.join(folder, "main.js"), main);
}

/** As `PythonExtension["environments"]` in microsoft/vscode-python, which says "python" for no selection. */
function pythonExtension(vscode, choices) {
  const changes = new vscode.EventEmitter();
  let active = { id: "DEFAULT_PYTHON", path: "python" };
  for (const [name, python] of Object.entries(choices)) {
    vscode.commands.registerCommand(name, () => {
      active = { id: python, path: python };
      changes.fire({ ...active, resource: vscode.workspace.workspaceFolders[0] });
    });
  }
  const environments = {
    known: [],
    getEnvironmentVariables: () => ({ ...process.env, FROM_ENV_FILE: "ran" }),
    getActiveEnvironmentPath: () => active,
    onDidChangeActiveEnvironmentPath: changes.event,
    onDidChangeEnvironments: new vscode.EventEmitter().event,
  };
  return { environments };
}

/** As `getPythonEnvironment` in microsoft/vscode-jupyter. */
function jupyterExtension(_vscode, kernel) {
  return {
    getPythonEnvironment: (uri) => (uri.path.endsWith(".ipynb") ? { id: kernel, path: kernel } : undefined),
  };
}

test("the selected interpreter starts the server, is followed, and yields to a kernel", async (t) => {
  const prepare = (project) => {
    const [bare, full] = ["bare", "full"].map((name) => marking(path.join(project, `../${name}/bin/python`)));
    const installed = "from torch import nn\nclass Base(nn.Module): ...\n";
    write(path.join(project, "../full/lib/python3.11/site-packages/installed.py"), installed);
    const net = "import torch\nfrom installed import Base\n\nnet = Base()\nnet.requires_grad = False\n";
    write(path.join(project, "net.py"), `${net}print(torch.ones(1, requires_grad=True).data)\n`);
    standIn(project, "ms-python.python", pythonExtension, { bare, full }, ["bare", "full"]);
    const kernel = script(path.join(project, "../kernel/bin/python"), 'touch "$0.$FROM_ENV_FILE"');
    standIn(project, "ms-toolsai.jupyter", jupyterExtension, kernel);
    return pathWithOldPython(project);
  };
  const editor = await openWorkbench(t, { prepare });
  const hasRun = (name) => fs.existsSync(path.join(editor.project, `../${name}/bin/python.ran`));
  await editor.open("net.py");
  await editor.see(".notification-toast", "tools/python3 (Python 3.9)");

  await editor.command("Select bare");
  await editor.see(".squiggly-info");
  const fault = ".squiggly-error, .squiggly-warning";
  assert.equal(await editor.page.locator(fault).count(), 0);
  await editor.command("Select full");
  await editor.see(fault);

  await editor.open("explore.ipynb");
  await editor.see(".view-line", "weights.data");
  await editor.clickOn("torch");
  await editor.command("gradsense: Probe File");
  await editor.until(() => editor.page.waitForTimeout(100).then(() => hasRun("kernel")));
  assert.deepEqual([hasRun("bare"), hasRun("full")], [true, false]);
});

test("the project's own environment runs the server only once it is trusted", async (t) => {
  const prepare = (project) => {
    marking(path.join(project, ".venv/bin/python"));
    return pathWithOldPython(project);
  };
  const editor = await openWorkbench(t, { trusted: false, prepare });
  await editor.open("train.py");
  await editor.see(".notification-toast", "Trust the workspace");
  assert.equal(fs.existsSync(path.join(editor.project, ".venv/bin/python.ran")), false);

  // The palette offers this only some time after the start.
  await (await editor.see(".statusbar-item a", "Restricted Mode")).click();
  await editor.page
    .locator(".workspace-trust-editor .monaco-button", { hasText: /^Trust$/ })
    .first()
    .click();
  await editor.see(".statusbar-item:has(.codicon-pulse)", "gradsense");
});

test("an alias from the Microsoft Store is found, though it can only be listed and run", async (t) => {
  const folder = fs.mkdtempSync(path.join(tmpdir(), "gradsense-store-"));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  script(path.join(folder, "python.exe"), "echo 'Python was not found' >&2; exit 49");
  const alias = script(path.join(folder, "python3.12.exe"), `exec '${PYTHON}' "$@"`);
  const require = createRequire(path.join(EXTENSION, "package.json"));
  const options = { bundle: true, platform: "node", external: ["vscode"], write: false };
  const built = require("esbuild").buildSync({ entryPoints: [`${EXTENSION}/src/python.ts`], ...options });

  const deny = () => assert.fail("EACCES");
  const modules = {
    vscode: {
      workspace: {
        getConfiguration: () => ({ get: () => "" }),
        workspaceFolders: [{ uri: { fsPath: REPOSITORY } }],
      },
    },
    "node:fs": { ...fs, existsSync: () => false, statSync: deny, realpathSync: deny },
  };
  const module = {};
  const windows = { platform: "win32", env: { PATH: `"${folder}"` } };
  new Function("module", "require", "process", built.outputFiles[0].text)(
    module,
    (name) => modules[name] ?? require(name),
    windows,
  );
  assert.equal(await module.exports.findServerPython(folder, { info() {} }), alias);
});

test("the bundled server has its dependencies on each system and Python", () => {
  const check = path.join(import.meta.dirname, "unmet_requirements.py");
  assert.equal(execFileSync(PYTHON, [check, `${EXTENSION}/dist/server`], { encoding: "utf8" }), "");
});
