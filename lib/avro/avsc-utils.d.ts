// The part of avsc's cursor that exact-tap.ts uses. avsc ships no types for this module.
declare module 'avsc/lib/utils' {
  export class Tap {
    buf: Buffer;
    pos: number;
    constructor(buf: Buffer, pos?: number);
    readLong(): number;
    writeLong(value: number): void;
    readString(): string;
  }
}
