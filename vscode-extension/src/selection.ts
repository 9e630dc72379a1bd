// What the user has selected in Microsoft's Python and Jupyter extensions. Both are optional.

import * as path from "node:path";
import { unescape as unquote } from "node:querystring";
import * as vscode from "vscode";

interface Environments {
  getActiveEnvironmentPath(resource?: vscode.Uri): { path: string };
  getEnvironmentVariables(resource?: vscode.Uri): Record<string, string | undefined>;
  onDidChangeActiveEnvironmentPath?: vscode.Event<unknown>;
  onDidChangeEnvironments?: vscode.Event<unknown>;
  known?: readonly { path: string; version?: { major?: number; minor?: number } }[];
}

/** A proposed part of its API, which has returned either type. */
interface Jupyter {
  getPythonEnvironment?(notebook: vscode.Uri): { path: string } | string | undefined;
}

/** Empty if there is none. */
export async function selectedPython(resource: vscode.Uri | undefined): Promise<string> {
  const selected = await askPythonExtension((api) => api.getActiveEnvironmentPath(resource).path);
  return selected === "python" ? "" : (selected ?? ""); // its answer when nothing is selected
}

/** What the file named in `python.envFile` adds to the editor's own environment. */
export async function projectVariables(resource: vscode.Uri | undefined): Promise<object> {
  const all = (await askPythonExtension((api) => api.getEnvironmentVariables(resource))) ?? {};
  return Object.fromEntries(Object.entries(all).filter(([name, value]) => value !== process.env[name]));
}

/** Those that can run the server, of all that the Python extension has found so far. */
export async function knownPythons(): Promise<string[]> {
  const known = (await askPythonExtension((api) => api.known)) ?? [];
  return known.filter(({ version }) => version?.major === 3 && (version.minor ?? 0) >= 11).map((e) => e.path);
}

export function kernelPython(resource: vscode.Uri | undefined): string | undefined {
  const notebook = vscode.workspace.notebookDocuments.find(({ uri }) => resource && isKnownAs(uri, resource));
  const jupyter = vscode.extensions.getExtension<Jupyter>("ms-toolsai.jupyter");
  try {
    const kernel = notebook && jupyter?.isActive && jupyter.exports.getPythonEnvironment?.(notebook.uri);
    return (typeof kernel === "object" ? kernel.path : kernel) || undefined;
  } catch {
    return undefined;
  }
}

/** `onFound` is called as the Python extension's search for environments goes on. */
export async function followSelection(
  subscriptions: vscode.Disposable[],
  onSelected: () => void,
  onFound: () => void,
): Promise<void> {
  const follow = (api: Environments) => {
    api.onDidChangeActiveEnvironmentPath?.(onSelected, undefined, subscriptions);
    api.onDidChangeEnvironments?.(onFound, undefined, subscriptions);
    return true;
  };
  // It may be installed later, or be off until the workspace is trusted.
  while (!(await askPythonExtension(follow))) {
    await new Promise((resolve) => vscode.extensions.onDidChange(resolve, undefined, subscriptions));
    onSelected();
  }
}

/** The server names an untitled notebook by its escaped URI, inside the workspace folder. */
function isKnownAs(notebook: vscode.Uri, resource: vscode.Uri): boolean {
  return notebook.scheme === "file"
    ? path.relative(notebook.fsPath, resource.fsPath) === ""
    : unquote(path.basename(resource.fsPath)) === `${notebook}.ipynb`;
}

async function askPythonExtension<T>(question: (api: Environments) => T): Promise<T | undefined> {
  try {
    const extension = vscode.extensions.getExtension<{ environments: Environments }>("ms-python.python");
    return extension && question((await extension.activate()).environments);
  } catch {
    return undefined; // its failure is not ours
  }
}
