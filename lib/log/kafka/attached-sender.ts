// Lets another thread than the log's hand records straight to a writer's producer.
import { type SenderHandle, native } from './native';

export class AttachedSender {
  private readonly sender: SenderHandle;

  /** Takes what `Writer.share` gave. */
  constructor(id: number) {
    this.sender = native().attachSender(id);
  }

  send(topic: string, batch: Buffer): void {
    native().send(this.sender, topic, batch);
  }

  get pendingBytes(): number {
    return native().pendingBytes(this.sender);
  }

  /** A record has failed, or the producer was told to send no more. */
  get halted(): boolean {
    return native().halted(this.sender);
  }
}
