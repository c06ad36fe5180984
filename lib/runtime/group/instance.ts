// An instance's entry in the registry, and the format of the record that carries it.
import { isRecord } from '../../support/options';
import { isAddress } from '../config/query-options';

const FORMAT = 1;

export interface Instance {
  readonly processId: string;
  /** The URL under which it answers queries, if it does. */
  readonly address: string | undefined;
  /** The ids of the tasks that it owns, restoring or running. */
  readonly active: readonly string[];
  readonly standby: readonly string[];
  readonly wantsStandbys: boolean;
}

export interface Announcement {
  readonly instance: Instance;
  /** Differs between two starts with one process id. */
  readonly run: string;
  /** Counts the writer's heartbeats. */
  readonly beat: number;
}

export function encodeAnnouncement({ instance, run, beat }: Announcement): string {
  const { address, active, standby, wantsStandbys } = instance;
  return JSON.stringify({ format: FORMAT, run, beat, address, active, standby, wantsStandbys });
}

function isTaskList(value: unknown): value is string[] {
  return Array.isArray(value) && value.every((id) => typeof id === 'string');
}

/** Returns undefined for a malformed entry, and for one in a newer format. */
export function decodeAnnouncement(processId: string, text: string): Announcement | undefined {
  let entry: unknown;
  try {
    entry = JSON.parse(text);
  } catch {
    return undefined;
  }
  if (!isRecord(entry) || entry.format !== FORMAT) return undefined;
  const { run, beat, address, active, standby, wantsStandbys } = entry;
  if (typeof run !== 'string' || typeof beat !== 'number') return undefined;
  if (address !== undefined && !isAddress(address)) return undefined;
  if (!isTaskList(active) || !isTaskList(standby) || typeof wantsStandbys !== 'boolean')
    return undefined;
  return { instance: { processId, address, active, standby, wantsStandbys }, run, beat };
}
