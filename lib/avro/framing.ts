// Checks the lengths and counts in Avro's bytes before avsc decodes them. avsc trusts a count,
// so a few damaged bytes could make it loop or allocate without end.
import type { Type } from 'avsc';
import type { AvscType } from './avsc-types';

/** Items such as nulls take no bytes, so the bytes left do not bound their number. */
const SPARE_ITEMS = 1 << 20;
const MAX_VARINT_SIZE = 10;
const PROTO = Buffer.from('__proto__');
const FIXED_SIZES: Partial<Record<string, number>> = { null: 0, boolean: 1, float: 4, double: 8 };

type Skip = () => void;

function refuse(): never {
  throw new Error('its bytes do not fit the schema that they name');
}

export class FramingCheck {
  private bytes: Buffer = Buffer.alloc(0);
  private at = 0;
  private itemsLeft = 0;
  /** The fields that the last failed check was in, outermost first. */
  private readonly path: string[] = [];
  private readonly records = new Map<AvscType, Skip>();
  private readonly skipValue: Skip;

  /** `type` must have no logical types. */
  constructor(type: Type) {
    this.skipValue = this.compile(type);
  }

  /** Throws unless a whole value starts at `start`. */
  check(bytes: Buffer, start: number): void {
    this.bytes = bytes;
    this.at = start;
    this.itemsLeft = bytes.length + SPARE_ITEMS;
    if (this.path.length > 0) this.path.length = 0;
    this.skipValue();
  }

  /** The path of the field whose bytes start at `at`, in a value that has passed `check`. */
  fieldAt(bytes: Buffer, start: number, at: number): string {
    try {
      this.check(bytes.subarray(0, at), start);
    } catch {
      // The bytes end where the field begins, so the check fails in that field.
    }
    return this.path.join('.');
  }

  private compile(type: AvscType): Skip {
    const size = FIXED_SIZES[type.typeName] ?? type.size;
    if (size !== undefined) return this.skip.bind(this, size);
    switch (type.typeName) {
      case 'int':
      case 'long':
      case 'enum':
        return this.readLong;
      case 'string':
      case 'bytes':
        return this.skipBytes;
      case 'array':
        return this.blocksOf([this.compile(type.itemsType!)]);
      case 'map':
        return this.blocksOf([this.skipMapKey, this.compile(type.valuesType!)]);
      case 'record':
      case 'error':
        return this.records.get(type) ?? this.compileRecord(type);
      default: {
        const branches = type.types!.map((of) => this.compile(of));
        return () => {
          (branches[this.readLong()] ?? refuse)();
        };
      }
    }
  }

  private compileRecord(type: AvscType): Skip {
    const fields: Skip[] = [];
    const skipRecord = (): void => {
      let index = 0;
      try {
        for (; index < fields.length; index++) fields[index]!();
      } catch (error) {
        this.path.unshift(type.fields![index]!.name);
        throw error;
      }
    };
    // A record can hold itself.
    this.records.set(type, skipRecord);
    fields.push(...type.fields!.map((field) => this.compile(field.type)));
    return skipRecord;
  }

  private blocksOf(parts: readonly Skip[]): Skip {
    return () => {
      for (let signed; (signed = this.readLong()) !== 0;) {
        const size = signed < 0 ? this.readLong() : undefined;
        const start = this.at;
        if ((this.itemsLeft -= Math.abs(signed)) < 0) refuse();
        for (let count = Math.abs(signed); count > 0; count--) for (const part of parts) part();
        if (size !== undefined && size !== this.at - start) refuse();
      }
    };
  }

  private skip(size: number): void {
    if (size < 0 || (this.at += size) > this.bytes.length) refuse();
  }

  private readonly skipBytes = (): void => {
    this.skip(this.readLong());
  };

  /** avsc assigns each entry to a plain object, where this key would be lost. */
  private readonly skipMapKey = (): void => {
    const size = this.readLong();
    this.skip(size);
    if (size === PROTO.length && PROTO.compare(this.bytes, this.at - size, this.at) === 0)
      throw new Error('a map has the key __proto__, which avsc cannot read');
  };

  private readonly readLong = (): number => {
    let zigZag = 0;
    for (let index = 0, weight = 1; index < MAX_VARINT_SIZE; index++, weight *= 128) {
      const byte = this.bytes[this.at++] ?? refuse();
      zigZag += (byte & 0x7f) * weight;
      if (byte < 0x80) return zigZag % 2 === 0 ? zigZag / 2 : -(zigZag + 1) / 2;
    }
    return refuse();
  };
}
