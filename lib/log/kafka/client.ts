import { setTimeout as sleep } from 'node:timers/promises';
import { StreambedError, messageOf, quote } from '../../support/errors';
import { type ClientKind, type Owner, createClient, destroyClient } from './client-package';
import { Code, failuresOf, isConnectionFailure, isRetriable, kafkaError } from './codes';
import {
  type ClientEvent,
  type ClientHandle,
  type Outcome,
  type Report,
  type Status,
  native,
} from './native';
import { type ClientSettings, type KafkaLogOptions, redactor } from './settings';

const CLOSE_TIMEOUT_MS = 10_000;
const WARNING_INTERVAL_MS = 30_000;
const MAX_BACKOFF_MS = 250;
const MAX_TIMER_MS = 2 ** 31 - 1;
const SYSLOG_WARNING = 4;

export const NO_ANSWER: Status = { code: Code.TIMED_OUT, reason: 'the brokers did not answer' };

export function closedError(): StreambedError {
  return new StreambedError('CLOSED', 'The connection to Kafka is closed.');
}

/** Settles as `work` does, or with undefined after `timeoutMs`. */
export async function within<T>(timeoutMs: number, work: Promise<T>): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<undefined>((resolve) => {
    timer = setTimeout(resolve, Math.min(timeoutMs, MAX_TIMER_MS), undefined);
  });
  try {
    return await Promise.race([work, expiry]);
  } finally {
    clearTimeout(timer);
  }
}

/** The time that one operation has, with all of its attempts. */
export class Deadline {
  private readonly end: number;
  private backoffMs = 5;

  constructor(readonly timeoutMs: number) {
    this.end = performance.now() + timeoutMs;
  }

  /** What is left, but at least 1 and at most `limitMs`. */
  remainingMs(limitMs = MAX_TIMER_MS): number {
    return Math.max(1, Math.min(limitMs, Math.ceil(this.end - performance.now())));
  }

  /** Waits a little longer each time. Returns whether there is time for another attempt. */
  async backOff(): Promise<boolean> {
    await sleep(this.remainingMs(this.backoffMs));
    this.backoffMs = Math.min(this.backoffMs * 2, MAX_BACKOFF_MS);
    return performance.now() < this.end;
  }
}

/** What the clients of one log share. */
export class ClientContext {
  readonly clients = new Set<Client>();
  readonly redact: (text: string) => string;
  /** Until the first answer, failures go into the error of `openKafkaLog`, not to the logger. */
  connected = false;
  closed = false;
  onConnectionFailure: () => void = () => undefined;
  private connectionFailure: (Status & { at: number }) | undefined;
  private readonly warnedAt = new Map<string, number>();

  constructor(readonly options: KafkaLogOptions) {
    this.redact = redactor(options);
  }

  deadline(): Deadline {
    return new Deadline(this.options.requestTimeoutMs);
  }

  /** Takes note of an error or a log line, and tells the logger of each kind now and then. */
  hear(report: Report): void {
    const { type, code, facility, level } = report;
    if (code === Code.ALL_BROKERS_DOWN || isConnectionFailure(report)) this.onConnectionFailure();
    if (code === Code.ALL_BROKERS_DOWN || facility === 'CONFWARN') return;
    const text = `Kafka client: ${quote(this.redact(report.reason))}`;
    if (type === 'log' && level > SYSLOG_WARNING) {
      const { kafka, consumer, producer } = this.options;
      if (kafka?.debug ?? consumer?.debug ?? producer?.debug) this.options.logger.info(text);
      return;
    }
    // A failed connection is reported twice, and only the error has its code.
    if (facility === 'FAIL') return;
    const now = performance.now();
    if (isConnectionFailure(report)) this.connectionFailure = { ...report, at: now };
    const key = `${facility} ${code}`;
    if (!this.connected || now < (this.warnedAt.get(key) ?? -Infinity) + WARNING_INTERVAL_MS)
      return;
    this.warnedAt.set(key, now);
    this.options.logger.warn(text);
  }

  /** Why an operation ran out of time. */
  expired(action: string, deadline: Deadline, last: Status): StreambedError {
    // librdkafka repeats a failure that goes on only every 30 seconds.
    const since = performance.now() - deadline.timeoutMs - WARNING_INTERVAL_MS;
    const failure = this.connectionFailure;
    const attempt = `Could not ${action} within ${deadline.timeoutMs} ms`;
    if (last.code < 0 && failure && failure.at > since) return this.unreachable(attempt, failure);
    if (!this.connected) return this.unreachable(attempt, last);
    return new StreambedError('TIMEOUT', `${attempt}: ${this.redact(last.reason)}`);
  }

  unreachable(attempt: string, { code, reason }: Status): StreambedError {
    const advice =
      code === Code.AUTHENTICATION
        ? 'Authentication failed: check "sasl.mechanisms" and the credentials'
        : code === Code.TLS
          ? 'TLS failed: check "security.protocol", the certificates and "ssl.ca.location"'
          : 'Check that they are running, the addresses that they advertise, and "security.protocol"';
    const addresses = this.options.brokers.map(quote).join(', ');
    return new StreambedError(
      'BROKERS_UNREACHABLE',
      this.redact(`${attempt}, with the brokers ${addresses}. ${advice}. Last: ${quote(reason)}`),
    );
  }
}

/** One client of the client package's, with our handle on it. */
export class Client {
  readonly handle: ClientHandle;
  /** The client cannot be used again. */
  broken = false;
  /** librdkafka says only once that it may not use the group, and then lets requests time out. */
  groupRefusal: Status | undefined;
  listener: (event: ClientEvent) => void = () => undefined;
  private closing: Promise<void> | undefined;
  private readonly waiting = new Set<(error: Error) => void>();

  private constructor(
    readonly cluster: ClientContext,
    private readonly owner: Owner,
    ticket: number,
  ) {
    // The addon holds this function until the release, and so keeps the owner from being collected.
    this.handle = native().claim(ticket, (event) => {
      if (this.closing) return;
      if (event.type === 'log' || event.type === 'error') {
        this.broken ||= event.fatal;
        if (event.code === Code.GROUP_NOT_AUTHORIZED) this.groupRefusal = event;
        cluster.hear(event);
      }
      this.listener(event);
    });
    cluster.clients.add(this);
  }

  /** Waits for no broker. */
  static async open(
    cluster: ClientContext,
    kind: ClientKind,
    settings: ClientSettings,
  ): Promise<Client> {
    const ticket = native().ticket();
    const owner = await createClient(kind, settings, ticket).catch((error: unknown) => {
      throw new StreambedError(
        'INVALID_OPTION',
        `librdkafka does not take the ${kind === 'Producer' ? 'producer' : 'consumer'} settings: ` +
          quote(cluster.redact(messageOf(error))),
      );
    });
    const client = new Client(cluster, owner, ticket);
    if (!cluster.closed) return client;
    await client.close();
    throw closedError();
  }

  get closed(): boolean {
    return this.closing !== undefined;
  }

  /** Settles as `work` does, or rejects with CLOSED once the client closes. */
  async wait<T>(work: Promise<T>): Promise<T> {
    let interrupt!: (error: Error) => void;
    try {
      return await new Promise<T>((resolve, reject) => {
        this.waiting.add((interrupt = reject));
        work.then(resolve, reject);
      });
    } finally {
      this.waiting.delete(interrupt);
    }
  }

  /**
   * Repeats a request while it, or any of its items, fails in a way that may pass. Returns the
   * items, including those whose failure is `expected`.
   */
  async request<Item>(
    action: string,
    deadline: Deadline,
    attempt: () => Promise<Outcome<Item>>,
    { expected = (_: Status): boolean => false, passing = isRetriable } = {},
  ): Promise<NonNullable<Outcome<Item>['items']>> {
    for (;;) {
      const outcome = await this.wait(attempt());
      const failures = failuresOf(outcome).filter((each) => each === outcome || !expected(each));
      const [first] = failures;
      if (!first) return outcome.items ?? [];
      const lasting = failures.find((failure) => !passing(failure));
      if (lasting) throw kafkaError(action, lasting);
      if (!(await deadline.backOff())) throw this.cluster.expired(action, deadline, first);
    }
  }

  /** Never rejects. If librdkafka is still waiting for a broker at the timeout, it finishes alone. */
  close(): Promise<void> {
    return (this.closing ??= within(CLOSE_TIMEOUT_MS, this.destroy()));
  }

  private async destroy(): Promise<void> {
    for (const interrupt of this.waiting) interrupt(closedError());
    await native().release(this.handle);
    await destroyClient(this.owner);
    this.cluster.clients.delete(this);
  }
}
