// The commands that depend on what is open or selected. The server registers the others.

import * as vscode from "vscode";
import { CodeLensRequest, ExecuteCommandRequest, type LanguageClient } from "vscode-languageclient/node";
import { PROBE, PROBE_MODELS, type ProbeRequest } from "./protocol";

type Options = Omit<ProbeRequest, "uri">;

export async function probeFile(client: LanguageClient, options: Options = {}): Promise<void> {
  await send(client, PROBE, { uri: activeUri().toString(), ...options });
}

export async function probeModel(client: LanguageClient, options: Options = {}): Promise<void> {
  const uri = activeUri().toString();
  const lenses = await client.sendRequest(CodeLensRequest.type, { textDocument: { uri } });
  const models = (lenses ?? []).flatMap(
    (lens) => (lens.command?.arguments?.[0] as ProbeRequest | undefined)?.model ?? [],
  );
  if (models.length === 0) {
    throw new Error("This file defines no nn.Module class.");
  }
  const model = await vscode.window.showQuickPick(models, { placeHolder: "The model to probe" });
  if (model !== undefined) {
    await send(client, PROBE, { uri, model, ...options });
  }
}

/** `chosen` is the file or folder on which the Explorer's menu was opened. */
export async function probeAllModels(client: LanguageClient, chosen?: vscode.Uri): Promise<void> {
  const uri = chosen ?? (await pickFileOrFolder(activeUri()));
  if (uri) {
    await send(client, PROBE_MODELS, { uri: uri.toString() });
  }
}

async function pickFileOrFolder(file: vscode.Uri): Promise<vscode.Uri | undefined> {
  if (file.scheme !== "file") {
    throw new Error("All models can be probed in a saved .py file, or in a folder.");
  }
  const places = Object.entries({ "This file": file, "Its folder": vscode.Uri.joinPath(file, "..") });
  const items = places.map(([label, uri]) => ({ label, description: uri.path.split("/").pop() ?? "", uri }));
  return (await vscode.window.showQuickPick(items, { placeHolder: "Where the models are" }))?.uri;
}

/** The page or the log may have the focus, beside the code. */
function activeUri(): vscode.Uri {
  const { activeTextEditor, visibleTextEditors } = vscode.window;
  const visible = visibleTextEditors.filter(({ document }) => document.languageId === "python");
  const editor = visible.find((one) => one === activeTextEditor) ?? (visible.length === 1 && visible[0]);
  if (!editor) {
    throw new Error("Put the cursor in a Python file or cell to probe it.");
  }
  return editor.document.uri;
}

function send(client: LanguageClient, command: string, request: ProbeRequest): Promise<unknown> {
  return client.sendRequest(ExecuteCommandRequest.type, { command, arguments: [request] });
}
