import { storedNameOf } from '../state/partition/store-spec';
import type { Subtopology } from './graph';

/**
 * Operators name their clocks and committed numbers after a store, as in "counts idle", or after a
 * user's processor, as in "audit processor". This puts the stored name in that name's place.
 */
export function storedOwnerOf({ nodes, stores }: Subtopology, owner: string): string {
  const [name, word] = owner.split(' ') as [string, string?];
  const named = (word === 'processor' ? nodes : stores).find((each) => each.name === name);
  return named ? storedNameOf(named) + owner.slice(name.length) : owner;
}
