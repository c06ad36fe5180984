// A member of the group with its producer: sends, commits and aborts, under either guarantee.
import { systemClock } from '../../support/clock';
import type { Deadline } from '../../support/deadline';
import { hasCode } from '../../support/errors';
import type { CommittedOffset, GroupListener, JoinOptions, Member, PartitionOffset } from '../log';
import type { Admin } from './admin';
import { Client, closedError } from './client';
import type { ClientContext } from './client-context';
import { commitFailure } from './codes';
import { requireTransactionLog } from './internal-topics';
import { type MemberState, type MembershipEpoch, maySend } from './member-state';
import { Membership, NOT_A_MEMBER } from './membership';
import { Producer } from './producer';
import { memberSettings } from './settings';

/** An open transaction holds back every reader of its partitions, so closing tries to end it. */
const ABORT_ON_CLOSE_MS = 2000;

export class KafkaMember implements Member {
  readonly membership: Membership;
  /** The brokers are known to refuse this transaction timeout, and any longer one. */
  private refusedTimeoutMs = Infinity;
  private closing: Promise<void> | undefined;

  private constructor(
    private readonly context: ClientContext,
    private readonly options: JoinOptions,
    private producer: Producer,
    consumer: Client,
    admin: Admin,
    listener: GroupListener,
  ) {
    this.membership = new Membership(consumer, admin, options.anchors, listener, () => {
      // Brokers fence only transactions. After an outage, other records that are still queued would
      // land on top of those of the partitions' next owner.
      if (!this.producer.transactional) this.producer.halt();
    });
  }

  static async join(
    context: ClientContext,
    admin: Admin,
    options: JoinOptions,
    listener: GroupListener,
  ): Promise<KafkaMember> {
    const producer = await Producer.open(context, options);
    let consumer: Client | undefined;
    try {
      await requireTransactionLog(admin, producer.initialize(context.deadline()));
      // librdkafka reports a refusal of the group only once, so nothing may be awaited between
      // opening the consumer and listening to it.
      consumer = await Client.open(context, 'KafkaConsumer', memberSettings(context.options));
      const member = new KafkaMember(context, options, producer, consumer, admin, listener);
      member.membership.subscription.subscribe();
      return member;
    } catch (error) {
      await Promise.all([producer.client.close(), consumer?.close()]);
      throw error;
    }
  }

  send(topic: string, batch: Buffer): void {
    this.requireOpen();
    if (!maySend(this.membership.state)) throw commitFailure(NOT_A_MEMBER);
    this.producer.send(topic, batch);
    this.membership.dispatch({ type: 'transactionOpened' });
  }

  get pendingBytes(): number {
    return this.producer.pendingBytes;
  }

  get transactionTimeoutMs(): number | undefined {
    return this.producer.transactional ? this.producer.timeoutMs : undefined;
  }

  async flush(): Promise<void> {
    this.requireOpen();
    const { producer } = this;
    if (!producer.transactional || producer.halted) await this.settle();
  }

  async makeRoom(): Promise<void> {
    this.requireOpen();
    await this.settle();
  }

  async commit(offsets: readonly CommittedOffset[]): Promise<PartitionOffset[]> {
    this.requireOpen();
    if (this.transaction === 'empty' && offsets.length === 0) return [];
    const { producer, membership } = this;
    const { epoch } = membership.state;
    const deadline = this.context.deadline();
    try {
      await this.settle();
      if (producer.transactional) await this.commitTransaction(epoch, offsets, deadline);
      else if (offsets.length > 0) await membership.commit(epoch, offsets, deadline);
    } catch (error) {
      // Closing aborts the transaction. Report that as CLOSED, and not as a refused commit.
      this.requireOpen();
      throw error;
    }
    this.membership.dispatch({ type: 'transactionEnded' });
    return producer.reset();
  }

  async abort(transactionTimeoutMs = Infinity): Promise<void> {
    this.requireOpen();
    const { producer } = this;
    const deadline = this.context.deadline();
    const isAllowed = producer.transactional && transactionTimeoutMs < this.refusedTimeoutMs;
    const timeoutMs = isAllowed ? transactionTimeoutMs : producer.timeoutMs;
    const keepsTimeout = timeoutMs === producer.timeoutMs;
    if (this.transaction === 'empty' && !producer.client.broken && keepsTimeout) return;
    this.membership.dispatch({ type: 'transactionOpened' });
    if (!(await producer.abort(deadline)) || !keepsTimeout) {
      await this.replaceProducer(timeoutMs).catch((error: unknown) => {
        if (keepsTimeout || !hasCode(error, 'INVALID_OPTION')) throw error;
        this.refusedTimeoutMs = timeoutMs;
        return this.replaceProducer(producer.timeoutMs);
      });
    }
    this.membership.dispatch({ type: 'transactionEnded' });
  }

  close(): Promise<void> {
    return (this.closing ??= this.leave());
  }

  get clients(): Client[] {
    return [this.membership.client, this.producer.client];
  }

  private get transaction(): MemberState['transaction'] {
    return this.membership.state.transaction;
  }

  /**
   * Waits for acknowledgements. A tainted transaction is refused, whatever became of its records.
   */
  private async settle(): Promise<void> {
    await this.producer.settle().catch((error: unknown) => {
      if (this.transaction !== 'tainted') throw error;
    });
    if (this.transaction === 'tainted') throw commitFailure(NOT_A_MEMBER);
  }

  private async commitTransaction(
    epoch: MembershipEpoch,
    offsets: readonly CommittedOffset[],
    deadline: Deadline,
  ): Promise<void> {
    const { producer, membership } = this;
    this.membership.dispatch({ type: 'transactionOpened' });
    if (offsets.length > 0)
      await producer.sendOffsets(offsets, membership.client.handle, epoch.memberId, deadline);
    await membership.confirm(epoch, offsets);
    await producer.commit(deadline);
  }

  private async replaceProducer(transactionTimeoutMs: number): Promise<void> {
    const closed = this.producer.client.close();
    // A stuck producer has no record in flight, and its successor fences its offsets.
    if (!this.producer.isStuck) await closed;
    const producer = await Producer.open(this.context, { ...this.options, transactionTimeoutMs });
    try {
      this.requireOpen();
      this.producer = producer;
      await producer.initialize(this.context.deadline());
    } catch (error) {
      await producer.client.close();
      throw error;
    }
  }

  private async leave(): Promise<void> {
    const { producer, membership } = this;
    const left = membership.close();
    if (this.transaction !== 'empty' && producer.transactional) {
      const aborted = producer.abort(this.context.deadline(ABORT_ON_CLOSE_MS)).catch(() => false);
      await systemClock.within(ABORT_ON_CLOSE_MS, aborted);
    }
    await Promise.all([left, producer.client.close()]);
  }

  private requireOpen(): void {
    if (this.closing) throw closedError();
  }
}
