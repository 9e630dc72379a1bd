// What the server adds to the Language Server Protocol: see "Other clients" in docs/editors.md.

import { type Location, NotificationType, RequestType } from "vscode-languageclient/node";

export const PROBE = "gradsense.probe";
export const PROBE_MODELS = "gradsense.probeModels";
export const PROBE_AGAIN = "gradsense.probeAgain";
export const LOCATE = "gradsense.locate";
/** Ours, not the server's. It is given a `Place`. */
export const REVEAL = "gradsense.reveal";

export interface ProbeRequest {
  uri: string;
  model?: string;
  /** As one would type them in a shell. */
  arguments?: string;
  init?: string;
  input?: string;
  gradcheck?: boolean;
  /** Have the user asked for the arguments, or for the constructor and input. */
  ask?: boolean;
}

export interface FlowRow {
  /** Dotted, as in `named_modules()`. */
  name: string;
  healthy: boolean;
  summary: string;
  location: Location | null;
}

/** In the text that was run. `LOCATE` says where it is now. */
export type Place = object;

export interface ViewNode {
  label: string;
  description: string;
  tone: "bad" | "good" | "stopped" | "idle" | "term" | "modules";
  at: Place | null;
  open: boolean;
  children: ViewNode[];
}

export interface ProbeState {
  running: boolean;
  summary: string;
  rows: FlowRow[];
  /** The name of what was probed last. */
  target?: string;
  /** A file that the run used has changed since. */
  outdated?: boolean;
  hasMap?: boolean;
  tree?: ViewNode[];
}

export const probeState = new NotificationType<ProbeState>("gradsense/probeState");
/** `html` is null once there are no results to show. */
export const page = new NotificationType<{ html: string | null; reveal: boolean }>("gradsense/page");
export const panel = new NotificationType<{ name: "log" | "interpreter" }>("gradsense/panel");
/** To be given back as the initialization option `remembered`. */
export const remember = new NotificationType<{ targets: object[] }>("gradsense/remember");
export const input = new RequestType<{ prompt: string; value: string }, string | null, void>(
  "gradsense/input",
);
