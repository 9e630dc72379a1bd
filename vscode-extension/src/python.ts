// Two interpreters matter: any recent one runs the server, and the project's own runs probes.

import { execFile } from "node:child_process";
import { readdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { kernelPython, knownPythons, selectedPython } from "./selection";

/** Keeps the project's packages, `PYTHONPATH` and start-up hooks out of the server. */
export const ISOLATED = ["-I", "-S"];

const NAME = process.platform === "win32" ? /^(py|python(3(\.\d+)?)?)\.exe$/i : /^python(3(\.\d+)?)?$/;
const LOCAL_ENVIRONMENTS = [".venv", "venv", "env", ".conda"];
const VERSION_CHECK =
  "import sys; sys.version_info >= (3, 11) or sys.exit('Python %d.%d' % sys.version_info[:2])";

export async function findServerPython(cwd: string, log: vscode.LogOutputChannel): Promise<string> {
  const tried = new Map<string, string>();
  for await (const python of candidates(log)) {
    if (!tried.has(python)) {
      const objection = await whyUnfit(python, cwd);
      log.info(`${python}: ${objection ?? "runs the server"}`);
      if (objection === undefined) {
        return python;
      }
      tried.set(python, objection);
    }
  }
  const attempts = [...tried].map(([python, objection]) => `${python} (${objection})`).join(", ");
  const outcome = attempts ? `Tried ${attempts}.` : "None was found.";
  const remedy = vscode.workspace.isTrusted ? "" : " Trust the workspace to let it use your environment's.";
  throw new Error(`It needs Python 3.11 or later. ${outcome}${remedy}`);
}

/** Empty if the user has chosen none; the server then looks for the project's environment. */
export async function findProbePython(resource: vscode.Uri | undefined): Promise<string> {
  const chosen = vscode.workspace.getConfiguration("gradsense", resource).get("python", "");
  return chosen ? expand(chosen, resource) : (kernelPython(resource) ?? (await selectedPython(resource)));
}

/** Opening a project runs its interpreter only as a last resort, and only if the user trusts it. */
async function* candidates(log: vscode.LogOutputChannel): AsyncGenerator<string> {
  const chosen = vscode.workspace.getConfiguration("gradsense").get("serverPython", "");
  if (chosen) {
    yield expand(chosen);
    return;
  }
  const folders = (process.env.PATH ?? "").split(path.delimiter).map((entry) => entry.replaceAll('"', ""));
  const onPath = folders.filter((folder) => path.isAbsolute(folder)).flatMap(pythonsIn);
  for (const python of onPath) {
    if (isInWorkspace(python)) {
      log.info(`${python}: belongs to the workspace`);
    } else {
      yield python;
    }
  }
  if (vscode.workspace.isTrusted) {
    const others = [...(await usersEnvironments()).flatMap(pythonsOf), ...onPath];
    yield* others.filter((python) => !isInWorkspace(python));
    yield* others;
  }
}

/** Each is an interpreter, or the folder of one's environment. */
async function usersEnvironments(): Promise<string[]> {
  const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri);
  const selected = (folders.length ? folders : [undefined]).map(async (folder) => {
    const python = await findProbePython(folder);
    return python && folder ? path.resolve(folder.fsPath, python) : python;
  });
  return [
    ...(await Promise.all(selected)),
    process.env.VIRTUAL_ENV ?? "",
    process.env.CONDA_PREFIX ?? "",
    ...(await knownPythons()),
    ...folders.flatMap((folder) => LOCAL_ENVIRONMENTS.map((name) => path.join(folder.fsPath, name))),
  ].filter((environment) => path.isAbsolute(environment));
}

function pythonsOf(environment: string): string[] {
  const inside = ["bin", "Scripts", "."].flatMap((folder) => pythonsIn(path.join(environment, folder)));
  return NAME.test(path.basename(environment)) && inside.length === 0 ? [environment] : inside.slice(0, 1);
}

/** By listing the folder, since `stat` fails on the aliases that the Microsoft Store installs. */
function pythonsIn(folder: string): string[] {
  try {
    const names = readdirSync(folder).filter((name) => NAME.test(name));
    return names.sort().map((name) => path.join(folder, name));
  } catch {
    return [];
  }
}

function expand(setting: string, resource?: vscode.Uri): string {
  const folder =
    (resource && vscode.workspace.getWorkspaceFolder(resource)) ?? vscode.workspace.workspaceFolders?.[0];
  return setting
    .replace(/^~(?=[/\\])|\$\{userHome\}/g, () => homedir())
    .replace(/\$\{workspaceFolder\}/g, (variable) => folder?.uri.fsPath ?? variable)
    .replace(/\$\{env:(\w+)\}/g, (variable, name: string) => process.env[name] ?? variable);
}

/** An activated shell may have put the project's interpreter on PATH, and any name may be a link. */
function isInWorkspace(python: string): boolean {
  const inRealFolder = path.join(resolved(path.dirname(python)), path.basename(python));
  return (vscode.workspace.workspaceFolders ?? [])
    .flatMap(({ uri }) => [uri.fsPath, resolved(uri.fsPath)])
    .flatMap((folder) => [python, inRealFolder, resolved(python)].map((file) => path.relative(folder, file)))
    .some((way) => way.split(path.sep)[0] !== ".." && !path.isAbsolute(way));
}

function resolved(file: string): string {
  try {
    return realpathSync(file);
  } catch {
    return file; // as for an alias from the Microsoft Store
  }
}

async function whyUnfit(python: string, cwd: string): Promise<string | undefined> {
  try {
    await promisify(execFile)(python, [...ISOLATED, "-c", VERSION_CHECK], { cwd, timeout: 30_000 });
    return undefined;
  } catch (error) {
    const { code, stderr } = error as { code?: unknown; stderr?: string };
    return code === "ENOENT" ? "not found" : stderr?.trim().split(/\r?\n/)[0] || "does not run";
  }
}
