/** A plan as an editable Markdown document that takes line comments. */
import * as vscode from "vscode";
import type { Answer } from "./chat";
import { commentsOn, restoreComment } from "./comments";
import { newPage, textOf } from "./pages";
import type { Ask } from "./protocol";

export class Plan {
  private readonly page: vscode.Uri;

  constructor({ plan = "", comments = [] }: Ask) {
    this.page = newPage("plan", "plan.md", plan);
    for (const comment of comments) restoreComment(this.page, comment);
  }

  get pages(): vscode.Uri[] {
    return [this.page];
  }

  async show(): Promise<void> {
    await vscode.window.showTextDocument(this.page, { preview: false });
  }

  answer(): Partial<Answer> {
    return { plan: textOf(this.page), comments: commentsOn(this.page) };
  }
}
