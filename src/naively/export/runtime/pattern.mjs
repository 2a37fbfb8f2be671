// A regular expression with the methods of Python's, for the patterns that javascript.py copies.

export class Pattern {
  constructor(source, flags) {
    this.anywhere = new RegExp(source, `g${flags}`);
    this.atStart = new RegExp(`^(?:${source})`, flags);
    this.whole = new RegExp(`^(?:${source})$`, flags);
  }

  match = (text) => this.atStart.exec(text);
  fullmatch = (text) => this.whole.exec(text);
  findall = (text) => text.match(this.anywhere) ?? [];
  sub = (replacement, text) => text.replace(this.anywhere, replacement);
}
