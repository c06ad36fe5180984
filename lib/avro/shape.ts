/** What is read of avsc's types. Each kind has only its own fields. */
export interface Shape {
  readonly typeName: string;
  readonly size?: number;
  readonly itemsType?: Shape;
  readonly valuesType?: Shape;
  readonly fields?: readonly Field[];
  readonly types?: readonly Shape[];
  readonly underlyingType?: Shape;
  /** The property that holds its values in a wrapped union. */
  readonly branchName?: string | undefined;
  /** Throws if it cannot read what `writer` writes. */
  createResolver(writer: Shape): unknown;
  toBuffer(value: unknown): Buffer;
}

export interface Field {
  readonly name: string;
  readonly aliases: readonly string[];
  readonly type: Shape;
  /** Undefined if it has none. */
  defaultValue(): unknown;
}
