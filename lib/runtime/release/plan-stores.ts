// Decides what a release does to each store, and under which name the store's rows are kept.
import { quote } from '../../support/errors';
import { type Misfit, growthOf, listOfNames, misfitsOf, resultMisfitOf } from './compare';
import type { Declaration } from './declarations';
import type { Derivation } from './derivations';
import { earlierGrowth, growthUnderTable } from './grown-topics';
import type { ManifestStore, Retired } from './manifest';
import { type Matching, matchStores } from './match-stores';
import { placementMisfit } from './placement';
import { type PlanContext, show } from './plan-context';

export type NewStore = Omit<ManifestStore, 'storedName'>;

export interface StoreOutcome {
  /** For a store that is dropped, or refused because it is gone, its name in the last release. */
  readonly name: string;
  readonly storedName: string;
  readonly action: 'keep' | 'rename' | 'create' | 'start afresh' | 'drop' | 'refuse';
  /** Its name in the last release, if that was another. */
  readonly formerName?: string | undefined;
}

export interface StorePlan {
  readonly stores: readonly ManifestStore[];
  readonly retired: readonly Retired[];
  readonly outcomes: readonly StoreOutcome[];
  /** The stores of the last release that keep their rows, by their new names. */
  readonly kept: ReadonlyMap<string, ManifestStore>;
  readonly earlier: Matching['earlier'];
}

export async function planStores(
  stores: readonly NewStore[],
  derivations: ReadonlyMap<string, Derivation>,
  context: PlanContext,
): Promise<StorePlan> {
  return new StorePlanner(stores, derivations, context).plan();
}

class StorePlanner {
  private readonly matching: Matching;
  /** The stored names that any release has used. */
  private readonly taken: Set<string>;

  constructor(
    private readonly stores: readonly NewStore[],
    private readonly derivations: ReadonlyMap<string, Derivation>,
    private readonly context: PlanContext,
  ) {
    const { inherited, history, declarations } = context;
    this.matching = matchStores(stores, inherited.stores, history, declarations);
    this.taken = new Set(
      [...inherited.stores, ...inherited.retiredStores].map((it) => it.storedName),
    );
  }

  async plan(): Promise<StorePlan> {
    const { inherited, declarations, differences } = this.context;
    const { pairs, earlier } = this.matching;
    const stores: ManifestStore[] = [];
    const outcomes: StoreOutcome[] = [];
    const kept = new Map<string, ManifestStore>();
    for (const is of this.stores) {
      const { name } = is;
      const was = pairs.get(name);
      const known = differences.length;
      const growth = await growthUnderTable(is, this.context);
      if (growth) differences.push(growth);
      const keeps =
        was &&
        (growth !== undefined ||
          (!declarations.has('afresh', name) && (await this.keepsRows(was, is))));
      const strays = differences.length === known && (await earlierGrowth(is, was, this.context));
      if (strays) differences.push(strays);
      const storedName = keeps ? was.storedName : await this.nameFor(is);
      if (keeps) kept.set(name, was);
      this.taken.add(storedName);
      stores.push({
        ...is,
        storedName,
        wasAlwaysLogged: keeps ? was.wasAlwaysLogged : undefined,
        firstGraceMs: this.firstGraceOf(is, storedName),
      });
      const formerName = was?.name === name ? undefined : was?.name;
      let action: StoreOutcome['action'] = was ? 'start afresh' : 'create';
      if (keeps) action = formerName === undefined ? 'keep' : 'rename';
      if (differences.length > known) action = 'refuse';
      outcomes.push({ name, storedName, action, formerName });
    }
    for (const [index, is] of this.stores.entries()) {
      const outcome = outcomes[index]!;
      const known = differences.length;
      if (outcome.action === 'create') await this.checkMissedRows(is, kept);
      else if (outcome.action !== 'refuse') await this.checkRepeatedRows(is, kept);
      if (differences.length > known) outcomes[index] = { ...outcome, action: 'refuse' };
    }
    for (const was of inherited.stores.filter((each) => ![...pairs.values()].includes(each))) {
      const isRefused = !declarations.has('dropped', was.name) && (await this.mayHaveRows(was));
      if (isRefused) this.refuseOrphan(was);
      const { name, storedName } = was;
      outcomes.push({ name, storedName, action: isRefused ? 'refuse' : 'drop' });
    }
    const version = inherited.version + 1;
    const retired = [
      ...inherited.retiredStores,
      ...inherited.stores
        .filter(({ name }) => !inherited.found?.uncertain.has(name))
        .map(({ name, storedName }) => ({ name, storedName, version })),
    ].filter((old) => !stores.some(({ storedName }) => storedName === old.storedName));
    return { stores, retired, outcomes, kept, earlier };
  }

  /** Undefined for as long as every release has closed the store's windows alike. */
  private firstGraceOf({ closing }: NewStore, storedName: string): number | undefined {
    const former = this.context.history
      .flatMap(({ stores }) => stores)
      .flatMap((store) => (store.storedName === storedName ? (store.closing ?? []) : []));
    const hasChanged = former.some(
      (was) => was.graceMs !== closing?.graceMs || was.hasIdleTimeout !== closing.hasIdleTimeout,
    );
    return hasChanged ? former[0]!.graceMs : undefined;
  }

  private changelogOf(storedName: string): string {
    return `${this.context.applicationId}-${storedName}-changelog`;
  }

  /** Whether rows would be lost with the store. A table's are not, if its topic has them all. */
  private async mayHaveRows(store: ManifestStore, isInUse = true): Promise<boolean> {
    const { evidence, inherited } = this.context;
    const changelog = this.changelogOf(store.storedName);
    if (store.isGlobal || store.durability === 'none') return false;
    if (store.table !== undefined && store.durability === 'changelog') {
      if (!(await evidence.exists(changelog))) return false;
      if (await evidence.keepsEveryKey(store.table)) return false;
    }
    if (isInUse && evidence.isRunning) return true;
    if (store.durability === 'changelog') return evidence.hasRecords(changelog);
    return inherited.found !== undefined || this.wasAnyRead(store.inputs);
  }

  private async wasAnyRead(topics: readonly string[]): Promise<boolean> {
    for (const topic of topics) if (await this.context.evidence.wasRead(topic)) return true;
    return false;
  }

  /** A store that does not fit its old rows starts afresh if there are none, and is refused if not. */
  private async keepsRows(was: ManifestStore, is: NewStore): Promise<boolean> {
    const { context } = this;
    const { declarations, inherited } = context;
    const misfits = [
      ...misfitsOf(was, is),
      inherited.found?.misfits.get(was.name),
      resultMisfitOf(was, is),
      growthOf(was, is) ??
        (await this.taskCountMisfit(was, is)) ??
        (await placementMisfit(was, is, context)),
      await this.repeatedInput(was, is),
    ].flatMap((misfit) =>
      !misfit || (misfit.canKeep && declarations.has('kept', is.name)) ? [] : misfit,
    );
    const isDoubtful = this.matching.doubtful.has(is.name);
    if (misfits.length === 0 && !isDoubtful) return true;
    if (!(await this.mayHaveRows(was))) return misfits.every(({ isPassing }) => isPassing);
    if (misfits.length > 0) this.refuseMisfit(was, is, misfits);
    else this.refuseDoubt(was);
    return true;
  }

  private async taskCountMisfit(was: ManifestStore, is: NewStore): Promise<Misfit | undefined> {
    const [before, now] = [was.partitions?.tasks, is.partitions?.tasks];
    if (before === undefined || now === undefined || before === now) return undefined;
    if (!(await this.context.evidence.exists(this.changelogOf(was.storedName)))) return undefined;
    const problem = `its changelog has ${before} partitions, but its sub-topology now has ${now} tasks`;
    return { problem, canKeep: false };
  }

  /** Brokers forget the offsets of a topic that the app no longer reads. */
  private async repeatedInput(was: ManifestStore, is: NewStore): Promise<Misfit | undefined> {
    const { history, evidence } = this.context;
    const former = history.flatMap(({ stores }) =>
      stores.flatMap(({ storedName, inputs }) => (storedName === was.storedName ? inputs : [])),
    );
    for (const topic of is.inputs) {
      if (was.inputs.includes(topic) || !former.includes(topic)) continue;
      if ((await evidence.wasRead(topic)) || !(await evidence.hasRecords(topic))) continue;
      const problem = `an earlier release fed it from ${quote(topic)}, on which the group has no offsets now, so records could count twice`;
      return { problem, canKeep: true, advice: "Set the group's offsets on that topic" };
    }
    return undefined;
  }

  /** Whether a new store is probably an old one, for which a refusal suggests a rename. */
  private isGuessed(name: string): boolean {
    return [...this.matching.guesses.values()].some((guess) => guess.name === name);
  }

  /** A new store below a table that has rows would get only those that change from now on. */
  private async checkMissedRows(is: NewStore, kept: StorePlan['kept']): Promise<void> {
    const { declarations, evidence, history } = this.context;
    const { name } = is;
    const derivation = this.derivations.get(name);
    if (!derivation || is.durability === 'none' || this.isGuessed(name)) return;
    if (declarations.has('afresh', name) || declarations.has('kept', name)) return;
    const above = this.stores.filter((store) => derivation.stores.includes(store.name));
    const inputs = above.flatMap((store) => kept.get(store.name)?.inputs ?? store.table ?? []);
    const former = history.flatMap(({ subtopologies }) =>
      subtopologies.flatMap(({ sources }) => sources.map((source) => source.name)),
    );
    const read = [...new Set([...inputs, ...derivation.topics])].filter((topic) =>
      former.includes(topic),
    );
    if (read.length === 0 || !(evidence.isRunning || (await this.wasAnyRead(read)))) return;
    this.refuse(
      name,
      `is new, but follows a table that may already have rows from ${listOfNames(read)}, and would lack each of those until it changes`,
      [['To start it empty all the same', { kind: 'afresh', name }]],
      'To give it every row, reset the app',
    );
  }

  /** A grouped table's totals have rows that a store above, once it is empty, cannot take back. */
  private async checkRepeatedRows({ name }: NewStore, kept: StorePlan['kept']): Promise<void> {
    const { declarations, inherited } = this.context;
    const derivation = this.derivations.get(name);
    const was = kept.get(name);
    if (!was || !derivation?.subtracts || declarations.has('kept', name)) return;
    const emptied = this.stores.find((above) => {
      if (!derivation.stores.includes(above.name) || kept.has(above.name)) return false;
      const former = this.matching.pairs.get(above.name);
      const isFed = above.inputs.some((topic) => was.inputs.includes(topic));
      // A table that stays on its topic is filled again from it.
      if (above.table !== undefined && isFed) return false;
      if (former) return declarations.has('afresh', above.name);
      if (inherited.found || this.isGuessed(above.name)) return false;
      return isFed && !declarations.has('kept', above.name);
    });
    if (!emptied || !(await this.mayHaveRows(was))) return;
    this.refuse(
      name,
      `cannot keep its rows: it aggregates the table in ${quote(emptied.name)}, which starts empty, so a row that comes again would count twice`,
      [
        ['To start it empty too', { kind: 'afresh', name }],
        ['If you know that its rows are still right', { kind: 'kept', name }],
      ],
    );
  }

  /** The stored name of a store that inherits no rows from the last release. */
  private async nameFor(is: NewStore): Promise<string> {
    const { context } = this;
    const { inherited, declarations, evidence } = context;
    const { name } = is;
    const isDeclared = declarations.has('afresh', name);
    const former = this.matching.earlier?.stores.find((store) => store.name === name);
    const isRetired = inherited.retiredStores.some((it) => it.storedName === former?.storedName);
    if (former && isRetired && !isDeclared) {
      const fits = !growthOf(former, is) && !(await this.taskCountMisfit(former, is));
      const hasRows = await this.mayHaveRows(former, false);
      if (fits && (!hasRows || declarations.has('kept', name))) return former.storedName;
      if (hasRows && is.table === undefined) {
        const problem =
          'is back from an earlier release, and has missed the input since it was dropped';
        this.refuseInheritance(name, problem, fits);
      }
    } else if (
      !this.taken.has(name) &&
      !isDeclared &&
      is.durability === 'changelog' &&
      is.table === undefined
    ) {
      const changelog = this.changelogOf(name);
      if (await evidence.hasRecords(changelog)) {
        if (declarations.has('kept', name)) return name;
        this.refuseInheritance(name, `is new, but ${quote(changelog)} already has records`, true);
      }
    }
    for (let count = 1; ; count++) {
      const candidate = count === 1 ? name : `${name}-v${count}`;
      if (this.taken.has(candidate)) continue;
      if (count > 1 && this.stores.some((other) => other.name === candidate)) continue;
      if (await this.isFree(candidate, is)) return candidate;
    }
  }

  /** Another instance of this release may have created the changelog, but has not written to it. */
  private async isFree(storedName: string, is: NewStore): Promise<boolean> {
    const { evidence, inherited } = this.context;
    if (is.isGlobal || is.durability !== 'changelog') return true;
    const changelog = this.changelogOf(storedName);
    const partitions = await evidence.partitionsOf(changelog);
    if (is.inputs.includes(changelog)) return true;
    const isOtherCount =
      partitions !== undefined && partitions !== (is.partitions?.tasks ?? partitions);
    // A first release is told of a topic that was made for it with the wrong count.
    if (isOtherCount && inherited.version > 0) return false;
    return !(await evidence.hasRecords(changelog));
  }

  private refuse(
    name: string,
    problem: string,
    choices: readonly (readonly [string, Declaration])[],
    advice?: string,
  ): void {
    const remedies = choices.map(
      ([when, declaration]) => `${when}, add ${show(this.context, declaration)}.`,
    );
    this.context.differences.push({
      name,
      problem: `Store ${quote(name)} ${problem}.`,
      remedy: [...(advice === undefined ? [] : [`${advice}.`]), ...remedies].join(' '),
      suggestion: choices[0]?.[1],
    });
  }

  /** The choice of declaring the store renamed to the one that it looks like, if there is one. */
  private renaming({ name }: ManifestStore): [string, Declaration][] {
    const to = this.matching.guesses.get(name)?.name;
    if (to === undefined || to === name) return [];
    return [[`If it is now ${quote(to)}`, { kind: 'renamed', name, to }]];
  }

  private refuseOrphan(was: ManifestStore): void {
    const { name } = was;
    const { evidence, inherited } = this.context;
    const rows = evidence.isRunning || was.durability === 'files' ? 'may have rows' : 'has rows';
    const when = inherited.found?.uncertain.has(name)
      ? "If its rows are not wanted, or its changelog is another app's"
      : 'If its rows are not wanted';
    this.refuse(name, `${rows}, but is not in this topology`, [
      ...this.renaming(was),
      [when, { kind: 'dropped', name }],
    ]);
  }

  private refuseMisfit(was: ManifestStore, { name }: NewStore, misfits: readonly Misfit[]): void {
    const isShifted = [...this.matching.guesses].some(
      ([from, to]) => from !== was.name && to.name === name,
    );
    const choices: [string, Declaration][] = [
      ...this.renaming(was),
      isShifted
        ? ['If the old store of that name is not wanted', { kind: 'dropped', name: was.name }]
        : ['To start it empty', { kind: 'afresh', name }],
    ];
    if (misfits.every(({ isPassing }) => isPassing))
      choices.splice(-1, 0, ['To keep them and accept that', { kind: 'kept', name }]);
    else if (misfits.every(({ canKeep }) => canKeep))
      choices.push(['If you know that its rows are still right', { kind: 'kept', name }]);
    const problem = `cannot keep its rows: ${misfits.map((misfit) => misfit.problem).join('; ')}`;
    this.refuse(name, problem, choices, misfits.find(({ advice }) => advice)?.advice);
  }

  private refuseDoubt(was: ManifestStore): void {
    const { name } = was;
    const { guesses } = this.matching;
    const same: [string, Declaration] = ['If it is the same store', { kind: 'kept', name }];
    const gone: [string, Declaration] = ['If the old one is not wanted', { kind: 'dropped', name }];
    const problem =
      `has a generated name, and another unnamed store of ${listOfNames(was.inputs)} is just like it, ` +
      'so the name may have shifted from one to the other';
    const guess = guesses.get(name)?.name;
    const rest = guess === undefined ? [gone, same] : [same, gone];
    const advice = guess === name ? 'If it has another name now, declare it renamed' : undefined;
    this.refuse(name, problem, [...this.renaming(was), ...rest], advice);
  }

  private refuseInheritance(name: string, problem: string, canKeep: boolean): void {
    const kept: [string, Declaration] = ['To go on with those rows', { kind: 'kept', name }];
    this.refuse(name, problem, [
      ['To start it empty', { kind: 'afresh', name }],
      ...(canKeep ? [kept] : []),
    ]);
  }
}
