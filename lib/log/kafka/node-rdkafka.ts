// All that we ask of node-rdkafka: to check settings, and to create and destroy clients.
import path from 'node:path';
import { isMainThread } from 'node:worker_threads';
import { addonFile } from '../../support/addon';
import { StreambedError, messageOf } from '../../support/errors';
import type { ClientSettings } from './settings';

/**
 * node-rdkafka's native object, which owns the client. Its JavaScript wrapper would hold a thread
 * of libuv's pool while it waits for metadata or flushes; these two calls wait for no broker.
 */
export interface Owner {
  connect(done: (error: unknown) => void): void;
  disconnect(done: () => void): void;
}

export type ClientKind = 'Producer' | 'KafkaConsumer';
type Library = Record<ClientKind, new (global: object, topic: object) => { getClient(): Owner }>;

/** node-rdkafka drops these unless they come apart from the others. */
const TOPIC_LEVEL =
  /^(acks|auto\.offset\.reset|compression\.level|(message|request)\.timeout\.ms)$/;

export function loadLibrary(): Library {
  // It does load in a worker that asks first. But its clients would outlive the worker, staying in
  // their group and keeping the process alive.
  if (!isMainThread) {
    throw new StreambedError(
      'KAFKA_CLIENT_MISSING',
      'The brokers option needs node-rdkafka, which works on the main thread only. Run the app ' +
        'there, or in a child process in place of this worker thread.',
    );
  }
  try {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- an optional peer
    return require('node-rdkafka') as Library;
  } catch (cause) {
    throw new StreambedError(
      'KAFKA_CLIENT_MISSING',
      'The brokers option needs the package node-rdkafka, which did not load. Install it with ' +
        '"npm install node-rdkafka", letting its install script compile it. ' +
        messageOf(cause).replace(/\n.*/s, ''),
      { cause },
    );
  }
}

function newOwner(kind: ClientKind, settings: ClientSettings, ticket?: number): Owner {
  const global: Record<string, string> = {};
  const topic: Record<string, string> = {};
  if (ticket !== undefined) {
    // Windows would read a path in the ANSI code page, but finds a loaded library by its name.
    global['plugin.library.paths'] =
      process.platform === 'win32' ? path.basename(addonFile()) : addonFile();
    global['streambed.ticket'] = String(ticket);
  }
  for (const [name, value] of Object.entries(settings)) {
    (TOPIC_LEVEL.test(name) ? topic : global)[name] = String(value);
  }
  return new (loadLibrary()[kind])(global, topic).getClient();
}

async function connect(owner: Owner): Promise<Owner> {
  const error = await new Promise((resolve) => {
    owner.connect(resolve);
  });
  if (error) throw new Error(messageOf(error));
  return owner;
}

/** Throws librdkafka's own error unless it knows the setting and takes the value. */
export function checkSetting(name: string, value: ClientSettings[string]): void {
  newOwner('Producer', { [name]: value });
}

/** Rejects with librdkafka's own error for settings that it does not take. */
export async function createClient(
  kind: ClientKind,
  settings: ClientSettings,
  ticket: number,
): Promise<Owner> {
  // When TLS or SASL cannot be set up, librdkafka frees a plugin's interceptors twice and crashes.
  // So a client without the plugin, and without brokers, tries those settings first.
  if (String(settings['security.protocol'] ?? 'plaintext').toLowerCase() !== 'plaintext') {
    await destroyClient(await connect(newOwner(kind, { ...settings, 'bootstrap.servers': '' })));
  }
  return connect(newOwner(kind, settings, ticket));
}

export function destroyClient(owner: Owner): Promise<void> {
  return new Promise((resolve) => {
    owner.disconnect(resolve);
  });
}
