// The tab with the full page of the last probe, and the way from there and from the view to the code.

import * as vscode from "vscode";
import { ExecuteCommandRequest, type LanguageClient } from "vscode-languageclient/node";
import { LOCATE, type Place, PROBE_AGAIN, REVEAL } from "./protocol";

let tab: vscode.WebviewPanel | undefined;

/** Without `html` the tab is closed. Without `reveal` it is only kept up to date. */
export function showPage(html: string | null, reveal: boolean): void {
  if (html === null) {
    tab?.dispose();
    return;
  }
  if (reveal && !tab) {
    // The page runs no script and loads nothing. Its links can call these two commands, and no other.
    const options = {
      enableCommandUris: [REVEAL, PROBE_AGAIN],
      localResourceRoots: [],
      enableFindWidget: true,
    };
    tab = vscode.window.createWebviewPanel(
      "gradsense.map",
      "Gradient map",
      vscode.ViewColumn.Beside,
      options,
    );
    tab.onDidDispose(() => {
      tab = undefined;
    });
  }
  if (tab) {
    tab.webview.html = html;
  }
  if (reveal) {
    tab?.reveal();
  }
}

/** Goes to a line, beside the page and not over it. */
export async function reveal(client: LanguageClient, place: Place): Promise<void> {
  const found = await client.sendRequest(ExecuteCommandRequest.type, { command: LOCATE, arguments: [place] });
  if (!found) {
    throw new Error("That line is in a notebook that is closed, or in a file that is gone.");
  }
  const { line, character } = found.range.start;
  const groups = [vscode.window.tabGroups.activeTabGroup, ...vscode.window.tabGroups.all];
  const free = groups.find(({ viewColumn }) => !tab?.visible || viewColumn !== tab.viewColumn);
  await vscode.commands.executeCommand("vscode.open", vscode.Uri.parse(found.uri), {
    selection: new vscode.Range(line, character, line, character),
    viewColumn: free?.viewColumn ?? vscode.ViewColumn.Beside,
  });
}
