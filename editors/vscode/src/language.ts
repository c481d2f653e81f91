/** Places in code: what the language servers know, what commands complain of, and what the model cites. */
import { resolve } from "node:path";
import * as vscode from "vscode";
import type { Event } from "./messages";
import type { Diagnostics, DiagnosticsParams, NavigateParams, Places, Problem } from "./protocol";

const OURS = "codemeld";
const SEVERITIES = new Map([
  [vscode.DiagnosticSeverity.Error, "error"],
  [vscode.DiagnosticSeverity.Warning, "warning"],
  [vscode.DiagnosticSeverity.Information, "info"],
]);
const MAX_PLACES = 200; // each needs its document opened

const published = vscode.languages.createDiagnosticCollection(OURS);
let publishedBy: string | undefined;

export function toProblem(uri: vscode.Uri, { range, message, severity }: vscode.Diagnostic): Problem {
  return { ...toPlace(uri, range), message, severity: SEVERITIES.get(severity) ?? "info" };
}

export function diagnostics({ uris }: DiagnosticsParams): Diagnostics {
  const files = uris?.map((uri) => vscode.Uri.parse(uri)) ?? vscode.workspace.textDocuments.map(({ uri }) => uri);
  const problems = files
    .filter((uri) => uri.scheme === "file")
    .flatMap((uri) =>
      vscode.languages
        .getDiagnostics(uri)
        .filter(({ source }) => source !== OURS)
        .map((found) => toProblem(uri, found)),
    );
  return { problems };
}

export async function navigate({ kind, uri, position }: NavigateParams): Promise<Places> {
  const document = await vscode.workspace.openTextDocument(vscode.Uri.parse(uri));
  const found = await vscode.commands.executeCommand<(vscode.Location | vscode.LocationLink)[]>(
    kind === "definition" ? "vscode.executeDefinitionProvider" : "vscode.executeReferenceProvider",
    document.uri,
    new vscode.Position(position.line, position.character),
  );
  const places = found
    .map((to) => ("uri" in to ? to : new vscode.Location(to.targetUri, to.targetSelectionRange ?? to.targetRange)))
    .filter((each) => each.uri.scheme === "file")
    .slice(0, MAX_PLACES)
    .map(async ({ uri, range }) => {
      const target = await vscode.workspace.openTextDocument(uri);
      return { ...toPlace(uri, range), message: target.lineAt(range.start.line).text.trim() };
    });
  return { places: await Promise.all(places) };
}

/** A command's complaints stay in the Problems panel until it runs again, or another one complains. */
export function publishProblems(event: Event): void {
  if (event.type === "tool_start" && publishedBy && event.title.includes(publishedBy)) published.clear();
  if (event.type !== "problems") return;
  publishedBy = event.title.slice(0, 60); // titles are cut at different lengths
  published.clear();
  published.set(
    event.problems.map(({ path, line, column = 1, message, severity }) => {
      const level = [...SEVERITIES].find(([, name]) => name === severity)?.[0];
      const diagnostic = new vscode.Diagnostic(at(line, column), message || event.title, level);
      diagnostic.source = OURS;
      return [vscode.Uri.file(path), [diagnostic]];
    }),
  );
}

/** Opens `path`, `path:line`, `path:line:column` or `path#Lline`, and only ever as text. */
export async function openCitation(root: vscode.Uri, place: string): Promise<void> {
  const [, path = place, line = 1, column = 1] = /^(.*?)(?::|#L)(\d+)(?::(\d+))?(?:-L?\d+)?$/.exec(place) ?? [];
  const document = await vscode.workspace.openTextDocument(vscode.Uri.file(resolve(root.fsPath, path)));
  await vscode.window.showTextDocument(document, { selection: at(Number(line), Number(column)) });
}

function toPlace(uri: vscode.Uri, { start }: vscode.Range): Problem {
  return { path: uri.fsPath, line: start.line + 1, column: start.character + 1 };
}

function at(line: number, column: number): vscode.Range {
  const position = new vscode.Position(Math.max(0, line - 1), Math.max(0, column - 1));
  return new vscode.Range(position, position);
}
