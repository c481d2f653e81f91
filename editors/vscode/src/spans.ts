/** Ranges that follow the text while the user types. */
import { Position, Range, type TextDocumentChangeEvent, type TextDocumentContentChangeEvent, type Uri } from "vscode";

export interface Span {
  readonly uri: Uri;
  range: Range;
}

const followed = new Set<WeakRef<Span>>();

export function follow(uri: Uri, range: Range): Span {
  const span = { uri, range };
  followed.add(new WeakRef(span));
  return span;
}

export function moveSpans({ document, contentChanges }: TextDocumentChangeEvent): void {
  for (const reference of followed) {
    const span = reference.deref();
    if (!span) followed.delete(reference);
    if (span?.uri.toString() !== document.uri.toString()) continue;
    for (const change of contentChanges) {
      span.range = new Range(moved(span.range.start, change), moved(span.range.end, change));
    }
  }
}

function moved(position: Position, { range, text }: TextDocumentContentChangeEvent): Position {
  if (position.isBefore(range.end)) return position.isBefore(range.start) ? position : range.start;
  const lines = text.split("\n");
  const line = position.line + lines.length - 1 - (range.end.line - range.start.line);
  if (position.line > range.end.line) return position.with(line);
  const endOfText = (lines.length > 1 ? 0 : range.start.character) + (lines.at(-1)?.length ?? 0);
  return new Position(line, endOfText + position.character - range.end.character);
}
