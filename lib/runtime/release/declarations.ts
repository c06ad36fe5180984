// A release's `stateChanges`, less those that an earlier release has already made.
import type { StateChanges } from '../config/state-changes';

export type Declaration =
  | { readonly kind: 'dropped' | 'afresh' | 'kept'; readonly name: string }
  | { readonly kind: 'renamed'; readonly name: string; readonly to: string };

/** How a manifest records the declaration. */
function textOf(declaration: Declaration): string {
  const { kind, name } = declaration;
  return kind === 'renamed' ? `${kind} ${name} ${declaration.to}` : `${kind} ${name}`;
}

export class Declarations {
  /** Those that take effect now, without any `#2` on their names. */
  readonly pending: readonly Declaration[];
  /** What the next manifest records. */
  readonly made: readonly string[];

  constructor(changes: StateChanges | undefined, madeBefore: readonly string[]) {
    const all: Declaration[] = [
      ...Object.entries(changes?.renamed ?? {}).map(([name, to]) => ({
        kind: 'renamed' as const,
        name,
        to,
      })),
      ...(['dropped', 'afresh', 'kept'] as const).flatMap((kind) =>
        (changes?.[kind] ?? []).map((name) => ({ kind, name })),
      ),
    ];
    this.made = [...new Set([...madeBefore, ...all.map(textOf)])];
    this.pending = all
      .filter((declaration) => !madeBefore.includes(textOf(declaration)))
      .map((declaration) => ({ ...declaration, name: declaration.name.replace(/#.*/, '') }));
  }

  has(kind: Declaration['kind'], name: string): boolean {
    return this.pending.some(
      (declaration) => declaration.kind === kind && declaration.name === name,
    );
  }

  /** The option that makes these declarations, in a form that no release has used. */
  toOption(declarations: readonly Declaration[]): StateChanges {
    const changes: { renamed?: Record<string, string> } & Partial<
      Record<'dropped' | 'afresh' | 'kept', string[]>
    > = {};
    for (const declaration of declarations) {
      const { kind } = declaration;
      // A key of `renamed` must be new whatever its value is, as an object has it only once.
      const isUsed = (name: string): boolean =>
        this.made.some((text) => `${text} `.startsWith(`${kind} ${name} `));
      let { name } = declaration;
      for (let count = 2; isUsed(name); count++) name = `${declaration.name}#${count}`;
      if (kind === 'renamed') changes.renamed = { ...changes.renamed, [name]: declaration.to };
      else changes[kind] = [...new Set([...(changes[kind] ?? []), name])];
    }
    return changes;
  }
}

/** The option as source code. Names have no character that needs escaping. */
export function showStateChanges({ renamed, ...lists }: StateChanges): string {
  const pairs = Object.entries(renamed ?? {}).map(([name, to]) => `'${name}': '${to}'`);
  const fields = [
    ...(pairs.length > 0 ? [`renamed: { ${pairs.join(', ')} }`] : []),
    ...Object.entries(lists).map(
      ([kind, names]) => `${kind}: [${names.map((name) => `'${name}'`).join(', ')}]`,
    ),
  ];
  return `stateChanges: { ${fields.join(', ')} }`;
}
