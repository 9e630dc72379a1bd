// The "Gradient flow" view, whose tree comes from the server.

import * as vscode from "vscode";
import { PROBE_AGAIN, type ProbeState, REVEAL, type ViewNode } from "./protocol";

const ICONS: Record<ViewNode["tone"], vscode.ThemeIcon> = {
  bad: new vscode.ThemeIcon("warning", new vscode.ThemeColor("list.warningForeground")),
  good: new vscode.ThemeIcon("pass", new vscode.ThemeColor("testing.iconPassed")),
  stopped: new vscode.ThemeIcon("circle-slash", new vscode.ThemeColor("charts.blue")),
  idle: new vscode.ThemeIcon("circle-outline"),
  term: new vscode.ThemeIcon("symbol-operator"),
  modules: new vscode.ThemeIcon("layers"),
};
const OLD = new vscode.ThemeIcon("history", new vscode.ThemeColor("disabledForeground"));

export class FlowView implements vscode.TreeDataProvider<Line>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;
  private readonly view = vscode.window.createTreeView("gradsense.flow", { treeDataProvider: this });
  private lines: Line[] = [];
  private shown = "";
  private wasRevealed = false;

  async show({ tree = [], target, outdated = false }: Partial<ProbeState>): Promise<void> {
    const shown = JSON.stringify([tree, target, outdated]);
    if (shown === this.shown) {
      return;
    }
    this.shown = shown;
    this.lines = tree.map((node, index) => lineOf(node, `${index}`, outdated));
    if (outdated && tree.length > 0) {
      this.lines.unshift(offerToRepeat(target));
    }
    this.view.description = `${target ?? ""}${outdated ? " (old)" : ""}`;
    this.changed.fire();
    await vscode.commands.executeCommand("setContext", "gradsense.hasFlow", tree.length > 0);
    // It starts folded at the foot of the Explorer, where nobody would find it. Later it stays as it is left.
    const [first] = this.lines;
    if (first && !this.wasRevealed) {
      this.wasRevealed = true;
      await this.view.reveal(first, { select: false, focus: false });
    }
  }

  getChildren(line?: Line): Line[] {
    return line ? (line.children ?? []) : this.lines;
  }

  /** Only lines at the top are ever revealed. */
  getParent(): undefined {
    return undefined;
  }

  getTreeItem(line: Line): Line {
    return line;
  }

  dispose(): void {
    this.view.dispose();
    this.changed.dispose();
  }
}

type Line = vscode.TreeItem & { children?: Line[] };

function lineOf(
  { label, description, tone, at, open, children }: ViewNode,
  path: string,
  isOld: boolean,
): Line {
  const { None, Collapsed, Expanded } = vscode.TreeItemCollapsibleState;
  // What the user has folded stays so, until a line has something else to show.
  const id = `${path} ${label} ${open}`;
  return {
    id,
    label,
    description,
    tooltip: `${isOld ? "Before your edits: " : ""}${label}  ${description}`,
    iconPath: isOld ? OLD : ICONS[tone],
    collapsibleState: children.length === 0 ? None : open ? Expanded : Collapsed,
    ...(at && { command: { title: "Go to source", command: REVEAL, arguments: [at] } }),
    children: children.map((child, index) => lineOf(child, `${id} ${index}`, isOld)),
  };
}

function offerToRepeat(target: string | undefined): Line {
  return {
    id: "again",
    label: "Old results: probe again",
    tooltip: `A file that the run used has changed since. Click to probe ${target} again.`,
    iconPath: new vscode.ThemeIcon("refresh", new vscode.ThemeColor("list.warningForeground")),
    command: { title: "Probe again", command: PROBE_AGAIN },
  };
}
