// The status bar item: it stops a probe, repeats an old one, or opens the map or the log.

import * as vscode from "vscode";
import { PROBE_AGAIN, type ProbeState } from "./protocol";

export function showStatus(item: vscode.StatusBarItem, state: ProbeState | undefined): void {
  item.command = "gradsense.showLog";
  item.backgroundColor = undefined;
  if (state === undefined) {
    item.text = "$(warning) gradsense";
    item.tooltip = "The server is not running. Click for the log.";
  } else if (state.running) {
    item.text = "$(debug-stop) gradsense: probing";
    item.tooltip = "Click to stop the probe.";
    item.command = "gradsense.stopProbe";
  } else if (state.outdated) {
    item.text = "$(refresh) gradsense: old results";
    item.tooltip = `A file that the run used has changed since. Click to probe ${state.target} again.`;
    item.command = PROBE_AGAIN;
    item.backgroundColor = new vscode.ThemeColor("statusBarItem.warningBackground");
  } else if (vscode.workspace.isTrusted) {
    const summary = state.summary
      ? `Last probe, of ${state.target}: ${state.summary}`
      : "Checking as you type";
    item.text = "$(pulse) gradsense";
    item.tooltip = `${summary}. Click for the ${state.hasMap ? "map" : "log"}.`;
    item.command = state.hasMap ? "gradsense.showMap" : item.command;
  } else {
    item.text = "$(shield) gradsense";
    item.tooltip = "Checking as you type. Probing is off until you trust this workspace.";
  }
  item.show();
  void vscode.commands.executeCommand("setContext", "gradsense.probing", state?.running ?? false);
}
