// The open stores of a task. They stay open through a promotion or a rollback.
import { LocalStore, type StoreSettings } from '../../state/local-store';
import { hasCode } from '../../support/errors';

export class TaskStores {
  private readonly byName = new Map<string, LocalStore>();

  /** A store leaves this list before it begins to close. */
  get all(): LocalStore[] {
    return [...this.byName.values()];
  }

  get(name: string): LocalStore | undefined {
    return this.byName.get(name);
  }

  add(store: LocalStore): LocalStore {
    this.byName.set(store.spec.name, store);
    return store;
  }

  /** Opens the store unless it is open. `afresh` says that its files were just deleted. */
  async open(settings: StoreSettings, afresh = false): Promise<LocalStore> {
    return this.get(settings.spec.name) ?? this.add(await LocalStore.open(settings, { afresh }));
  }

  /** Closes the store if it is open. */
  async close(name: string): Promise<void> {
    const store = this.get(name);
    this.byName.delete(name);
    await store?.close();
  }

  /** Closes every store, even if one of them fails to close. */
  async closeAll(): Promise<void> {
    const closing = [...this.byName.keys()].map((name) => this.close(name));
    await Promise.allSettled(closing);
    await Promise.all(closing);
  }

  async flush(): Promise<void> {
    for (const store of this.all) {
      await store.flush().catch((error: unknown) => {
        store.rows.noteFailure(error);
        // A damaged store is rebuilt by whatever uses it.
        if (!hasCode(error, 'CLOSED', 'CORRUPTION')) throw error;
      });
    }
  }
}
