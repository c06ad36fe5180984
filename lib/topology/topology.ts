import { oneOf, optional, shape } from '../support/options';
import { describeGraph } from './describe';
import type { Graph } from './graph';
import { drawGraph } from './mermaid';

const someDescribeOptions = shape({ format: optional(oneOf('text', 'mermaid')) });

/** Stands for a store with keys `K` and values `V`, as a `KTable` does in `app.store(table)`. */
export interface StoreHandle<K, V> {
  /** Carries the types for the compiler. It is undefined at run time. */
  readonly '~types': { readonly key: K; readonly value: V } | undefined;
  /** @internal Undefined if the table has no store. */
  readonly storeName: string | undefined;
}

/** What `StreamsBuilder.build()` returns and an app runs. It never changes and holds no state. */
export class Topology {
  /** @internal */
  constructor(/** @internal */ readonly graph: Graph) {}

  /**
   * The sub-topologies with their nodes, stores and topics: in the text that Java prints, or as a
   * Mermaid flowchart.
   */
  describe(options: { readonly format?: 'text' | 'mermaid' } = {}): string {
    someDescribeOptions(options, 'options');
    return options.format === 'mermaid' ? drawGraph(this.graph) : describeGraph(this.graph);
  }
}
