// Starts, restarts and stops the bundled language server.

import * as vscode from "vscode";
import {
  type ConfigurationParams,
  DidChangeConfigurationNotification,
  LanguageClient,
  State,
} from "vscode-languageclient/node";
import { answer, offered } from "./dialogue";
import { type ProbeState, probeState } from "./protocol";
import { findProbePython, findServerPython, ISOLATED } from "./python";
import { followSelection, projectVariables } from "./selection";

/** Undefined while no server is running. */
export type Listener = (state: ProbeState | undefined) => void;

export class Server {
  private client: LanguageClient | undefined;
  private queue = Promise.resolve();

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
    private readonly listener: Listener,
  ) {
    const retry = () => this.retry();
    const onSelected = () => void this.retry().then(() => this.announceInterpreter());
    void followSelection(context.subscriptions, onSelected, retry);
    context.subscriptions.push(
      vscode.workspace.onDidChangeConfiguration(
        (change) => change.affectsConfiguration("gradsense.python") && retry(),
      ),
    );
  }

  /** Restarts take turns, so that two servers never run at once. */
  restart(): Promise<void> {
    this.queue = this.queue
      .then(() => this.stop())
      .then(() => this.start())
      .catch((error: Error) => void this.reportFailure(error));
    return this.queue;
  }

  /** If no Python could run the server, another may have turned up. A failure has been shown already. */
  private retry(): Promise<void> {
    this.queue = this.queue
      .then(() => (this.client ? undefined : this.start()))
      .catch((error: Error) => this.log.error(error.message));
    return this.queue;
  }

  /** The server then asks for its settings again, and reads the packages of the new environment. */
  private async announceInterpreter(): Promise<void> {
    if (this.client?.isRunning()) {
      await this.client.sendNotification(DidChangeConfigurationNotification.type, { settings: null });
    }
  }

  async running(): Promise<LanguageClient> {
    await this.queue;
    if (!this.client?.isRunning()) {
      throw new Error("The gradsense server is not running. Its log says why.");
    }
    return this.client;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose().catch((error: Error) => this.log.warn(error.message));
  }

  private async start(): Promise<void> {
    // Version managers choose an interpreter by files in the working directory, so stay out of the project.
    const cwd = this.context.extensionPath;
    const command = await findServerPython(cwd, this.log);
    const args = [...ISOLATED, this.context.asAbsolutePath("dist/server")];
    this.client = new LanguageClient(
      "gradsense",
      { command, args, options: { cwd } },
      {
        documentSelector: [
          { language: "python", scheme: "file" },
          { language: "python", scheme: "untitled" },
          { language: "python", scheme: "vscode-notebook-cell" },
        ],
        outputChannel: this.log,
        initializationOptions: () => ({ trusted: vscode.workspace.isTrusted, ...offered(this.context) }),
        synchronize: { configurationSection: "gradsense" },
        middleware: { workspace: { configuration: settingsFor } },
      },
    );
    answer(this.client, this.context);
    this.client.onNotification(probeState, this.listener);
    this.client.onDidChangeState(({ newState }) =>
      this.listener(newState === State.Running ? { running: false, summary: "", rows: [] } : undefined),
    );
    await this.client.start();
  }

  private async reportFailure(error: Error): Promise<void> {
    this.log.error(error.message);
    this.listener(undefined);
    if (await vscode.window.showErrorMessage(`gradsense cannot start. ${error.message}`, "Choose a Python")) {
      await vscode.commands.executeCommand("workbench.action.openSettings", "gradsense.serverPython");
    }
  }
}

function settingsFor({ items }: ConfigurationParams) {
  return Promise.all(
    items
      .map(({ scopeUri }) => (scopeUri ? vscode.Uri.parse(scopeUri) : undefined))
      .map(async (resource) => ({
        python: await findProbePython(resource),
        env: await projectVariables(resource),
        probeOnSave: vscode.workspace.getConfiguration("gradsense").get("probeOnSave", false),
      })),
  );
}
