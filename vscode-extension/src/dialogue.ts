// What the server asks of the editor: a line of text, a memory, and panels to open.

import * as vscode from "vscode";
import type { LanguageClient } from "vscode-languageclient/node";
import { showPage } from "./page";
import { input, PROBE_AGAIN, page, panel, remember } from "./protocol";

const TARGETS = "targets";

/** The initialization options that say what `answer` offers. */
export function offered({ workspaceState }: vscode.ExtensionContext): object {
  return { probeState: true, panels: true, input: true, remembered: workspaceState.get(TARGETS, []) };
}

export function answer(client: LanguageClient, { workspaceState }: vscode.ExtensionContext): void {
  client.onRequest(
    input,
    async ({ prompt, value }) =>
      (await vscode.window.showInputBox({ prompt, value, ignoreFocusOut: true })) ?? null,
  );
  client.onNotification(remember, ({ targets }) => void workspaceState.update(TARGETS, targets));
  client.onNotification(page, ({ html, reveal }) => showPage(html, reveal));
  client.onNotification(panel, ({ name }) =>
    name === "log" ? client.outputChannel.show(true) : void chooseInterpreter(),
  );
}

/** Opens whatever decides it: our setting, else a notebook's kernel, else the Python extension. */
async function chooseInterpreter(): Promise<void> {
  const resource = vscode.window.activeTextEditor?.document.uri;
  const settings = vscode.workspace.getConfiguration("gradsense", resource);
  const isSet = settings.get("python", "");
  const scopes = settings.inspect("python");
  if (!isSet && vscode.window.activeNotebookEditor && vscode.extensions.getExtension("ms-toolsai.jupyter")) {
    await vscode.commands.executeCommand("notebook.selectKernel");
  } else if (!isSet && (await vscode.commands.getCommands()).includes("python.setInterpreter")) {
    await vscode.commands.executeCommand("python.setInterpreter");
  } else if (scopes?.workspaceFolderValue ?? scopes?.workspaceValue) {
    // That file is the project's, so the user edits it, and not we.
    await vscode.commands.executeCommand("workbench.action.openWorkspaceSettings", "@id:gradsense.python");
  } else {
    const prompt =
      "The Python that has your torch, or its environment's folder. It is saved as gradsense.python";
    const typed = await vscode.window.showInputBox({ prompt, value: isSet, ignoreFocusOut: true });
    if (typed !== undefined) {
      await settings.update("python", typed.trim() || undefined, vscode.ConfigurationTarget.Global);
      await vscode.commands.executeCommand(PROBE_AGAIN);
    }
  }
}
