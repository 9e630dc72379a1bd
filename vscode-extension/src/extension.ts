import * as vscode from "vscode";
import { FlowView } from "./flow";
import { reveal, showPage } from "./page";
import { probeAllModels, probeFile, probeModel } from "./probes";
import { type Place, REVEAL } from "./protocol";
import { Server } from "./server";
import { showStatus } from "./status";

let started: Server | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const log = vscode.window.createOutputChannel("gradsense", { log: true });
  const status = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right);
  status.name = "gradsense";
  const flow = new FlowView();
  const server = new Server(context, log, (state) => {
    showStatus(status, state);
    // While a probe runs, the rows of the last one stay.
    if (!state?.running) {
      void flow.show(state ?? {});
    }
    // A new server knows nothing of the page, and could not tell when it gets old.
    if (state?.target === undefined) {
      showPage(null, false);
    }
  });
  started = server;

  const commands = {
    "gradsense.probeFile": async () => probeFile(await server.running()),
    "gradsense.probeModel": async () => probeModel(await server.running()),
    "gradsense.probeWithArguments": async () => probeFile(await server.running(), { ask: true }),
    "gradsense.probeModelWithArguments": async () => probeModel(await server.running(), { ask: true }),
    "gradsense.gradcheckFile": async () => probeFile(await server.running(), { gradcheck: true }),
    "gradsense.probeAllModels": async (uri?: vscode.Uri) => probeAllModels(await server.running(), uri),
    [REVEAL]: async (place: Place) => reveal(await server.running(), place),
    "gradsense.restart": () => server.restart(),
    "gradsense.showLog": () => log.show(),
  };
  context.subscriptions.push(
    log,
    status,
    flow,
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(name, run)),
    vscode.workspace.onDidGrantWorkspaceTrust(() => server.restart()),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("gradsense.serverPython")) {
        void server.restart();
      }
    }),
  );
  await server.restart();
}

export async function deactivate(): Promise<void> {
  await started?.stop();
}
