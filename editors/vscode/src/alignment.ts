/** Finding a file's hunks in the right side of its diff, however the user has edited them. */

export interface Alternatives {
  old: string[];
  new: string[];
}

/** A file is `gaps[0]`, the first hunk, `gaps[1]`, the second hunk and so on. */
export interface Layout {
  gaps: string[][];
  hunks: Alternatives[];
}

export interface Slot {
  start: number;
  lines: string[];
}

export function compose({ gaps, hunks }: Layout, side: keyof Alternatives): string[] {
  return gaps.flatMap((gap, index) => [...gap, ...(hunks[index]?.[side] ?? [])]);
}

export function same(a: string[], b: string[]): boolean {
  return a.length === b.length && a.every((line, index) => line === b[index]);
}

/** What stands in each hunk's place. Nothing, if the lines between the hunks were edited. */
export function align(layout: Layout, lines: string[]): Slot[] | undefined {
  // A gap's text may occur inside a hunk too. Trying the known sides first gives each hunk its own lines;
  // taking each gap's first occurrence always finds a way, if there is one.
  return walk(layout, lines, ["new", "old"]) ?? walk(layout, lines, []);
}

function walk({ gaps, hunks }: Layout, lines: string[], sides: (keyof Alternatives)[]): Slot[] | undefined {
  const gapIsAt = (index: number, at: number) => {
    const gap = gaps[index] ?? [];
    if (index === hunks.length && at + gap.length !== lines.length) return false;
    return gap.every((line, offset) => line.trimEnd() === lines[at + offset]?.trimEnd()); // auto save may trim
  };
  if (!gapIsAt(0, 0)) return undefined;

  const slots: Slot[] = [];
  let end = 0;
  for (const [index, hunk] of hunks.entries()) {
    const start = end + (gaps[index]?.length ?? 0);
    const known = sides
      .map((side) => hunk[side])
      .find((side) => same(side, lines.slice(start, start + side.length)) && gapIsAt(index + 1, start + side.length));
    end = start + (known?.length ?? 0);
    while (!gapIsAt(index + 1, end)) if (++end > lines.length) return undefined;
    slots.push({ start, lines: lines.slice(start, end) });
  }
  return slots;
}
