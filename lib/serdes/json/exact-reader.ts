// Reads any JSON. JSON.parse rounds large numbers and keeps only the last of two properties with
// one name, so a text in which that could matter is read a second time, token by token.
import { UnfitPart } from '../unfit';
import { MIN_COARSE, numberOf } from './numbers';

/** Matches every number that `numberOf` treats specially in a value, and some harmless text too. */
const SUSPECT_NUMBER = /\d{17}|9\d{15}|\d{13}\.|\d[eE]\+?\d{3}/;
const SCALAR = /[^\s,\]}]+/y;
const SEPARATORS = /[\s,:]*/y;

function hasCoarseNumber(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) >= MIN_COARSE;
  if (typeof value !== 'object' || value === null) return false;
  if (Array.isArray(value)) {
    for (const item of value) if (hasCoarseNumber(item)) return true;
    return false;
  }
  for (const name in value) {
    if (hasCoarseNumber((value as Record<string, unknown>)[name])) return true;
  }
  return false;
}

/** Reads a text that JSON.parse has accepted, and so checks no syntax. */
class TokenReader {
  private at = 0;

  constructor(
    private readonly text: string,
    private readonly isKey: boolean,
  ) {}

  readValue(): unknown {
    const first = this.peek();
    if (first === '"') return this.readString();
    if (first === '[') return this.readArray();
    if (first === '{') return this.readObject();
    const literal = this.take(SCALAR);
    if (first === 't' || first === 'f') return first === 't';
    if (first === 'n') return null;
    const number = numberOf(literal, this.isKey);
    if (number === undefined) throw new UnfitPart('a number that a double cannot hold');
    return number;
  }

  private readString(): string {
    const { text, at: start } = this;
    let end = start + 1;
    while (text[end] !== '"') end += text[end] === '\\' ? 2 : 1;
    this.at = end + 1;
    return JSON.parse(text.slice(start, this.at)) as string;
  }

  private readArray(): unknown[] {
    const items: unknown[] = [];
    this.at++;
    while (this.peek() !== ']') items.push(this.readPart(items.length));
    this.at++;
    return items;
  }

  private readObject(): object {
    const members = new Map<string, unknown>();
    this.at++;
    while (this.peek() !== '}') {
      const name = this.readString();
      if (this.isKey && members.has(name))
        throw UnfitPart.within(name, new UnfitPart('two values'));
      members.set(name, this.readPart(name));
    }
    this.at++;
    // Unlike an assignment, this makes an ordinary property of __proto__.
    return Object.fromEntries(members);
  }

  private readPart(step: string | number): unknown {
    try {
      return this.readValue();
    } catch (error) {
      throw UnfitPart.within(step, error);
    }
  }

  /** Moves to the next token, and returns its first character. */
  private peek(): string | undefined {
    this.take(SEPARATORS);
    return this.text[this.at];
  }

  private take(pattern: RegExp): string {
    const start = (pattern.lastIndex = this.at);
    pattern.test(this.text);
    return this.text.slice(start, (this.at = pattern.lastIndex));
  }
}

/** Throws a SyntaxError if the text is not JSON, and an UnfitPart if reading would change it. */
export function parseExactly(text: string, isKey: boolean): unknown {
  const value: unknown = JSON.parse(text);
  const needsTokens = isKey
    ? typeof value !== 'string'
    : hasCoarseNumber(value) && SUSPECT_NUMBER.test(text);
  return needsTokens ? new TokenReader(text, isKey).readValue() : value;
}
