// Rolls releases out and back as a Kubernetes Deployment does, and judges how each rollout ends.
'use strict';
const { drawChanges } = require('./releases');

/** Faults can refuse a rollout and its rollback in turn, but not for ever. */
const MOST_ATTEMPTS = 6;
const UNDONE = Symbol('undone');

/**
 * A pod has a `release`, `isReady`, `hasCommitted`, which the deployment resets, and `refusal`,
 * the INCOMPATIBLE_STATE that ended its process. After a crash it starts again with its release.
 *
 * The platform has `pods`, `startPod(release)`, `stopPod(pod)`, `until(what, check)`, `note(text)`,
 * `faults`, which counts those so far, and `nowMs()`.
 */
class Deployment {
  /** How the rollouts and rollbacks ended, such as "rollback finished". */
  outcomes = [];
  /** The pod that a rollout is waiting for. Only the deployment may stop it. */
  newcomer;
  #releases = 0;

  /** `release` is the one that new pods run. A rollout is undone within `undoWithinMs`, if at all. */
  constructor(platform, release, undoWithinMs) {
    Object.assign(this, { platform, release, undoWithinMs });
  }

  /** Resolves once all pods run one release, the new or the old. Rejects if the app is at fault. */
  async deploy(random, plan = {}) {
    const {
      changes = drawChanges(random),
      undo = random.pick(['midway', 'afterwards', 'never', 'never']),
    } = plan;
    const { platform, release: old } = this;
    const { faults } = platform;
    const next = old.next(++this.#releases, changes, random);
    let undoAtMs =
      undo === 'midway' && !next.isMistaken
        ? platform.nowMs() + random.int(this.undoWithinMs)
        : Infinity;
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++, undoAtMs = Infinity) {
      const [wanted, other, name] =
        attempt % 2 === 0 ? [next, old, 'rollout'] : [old, next, 'rollback'];
      platform.note(`${name} to ${wanted} ${JSON.stringify(wanted.traits)}`);
      const end = await this.#roll(wanted, random, undoAtMs);
      if (end === UNDONE) this.#record(`${name} undone`);
      else if (end) {
        const reason = excuseFor(end, wanted, other, platform.faults > faults || undo === 'midway');
        if (!reason) throw new Error(`${wanted} was refused beside ${other}: ${end.message}`);
        this.#record(`${name} refused for ${reason}`);
      } else {
        this.#record(
          `${name} finished${wanted.mustDrain(other) && !other.isMistaken ? ' with a drain' : ''}`,
        );
        if (attempt > 0 || undo !== 'afterwards') return;
      }
    }
    throw new Error(`Neither ${next} nor ${old} could be deployed`);
  }

  #record(outcome) {
    this.outcomes.push(outcome);
    this.platform.note(outcome);
  }

  /** Resolves with a refusal, with UNDONE, or with nothing once the release processes alone. */
  async #roll(release, random, undoAtMs) {
    const { platform } = this;
    this.release = release;
    const toReplace = () => platform.pods.filter((pod) => pod.release !== release || pod.refusal);
    while (toReplace().length > 0) {
      const pod = (this.newcomer = platform.startPod(release));
      let end;
      await platform.until(`a pod of ${release} to be ready or to fail`, () => {
        end = pod.refusal ?? (platform.nowMs() >= undoAtMs ? UNDONE : undefined);
        return end !== undefined || pod.isReady;
      });
      this.newcomer = undefined;
      if (end) {
        await platform.stopPod(pod);
        return end;
      }
      if (release.isMistaken) throw new Error(`${release} was not refused`);
      const victim = toReplace().find(({ refusal }) => refusal) ?? random.pick(toReplace());
      if (victim) await platform.stopPod(victim);
    }
    for (const pod of platform.pods) pod.hasCommitted = false;
    const findRefusal = () => platform.pods.find(({ refusal }) => refusal)?.refusal;
    await platform.until(`${release} to process`, () => {
      const { pods } = platform;
      const works = pods.every(({ isReady }) => isReady) && pods.some((pod) => pod.hasCommitted);
      return works || findRefusal() !== undefined;
    });
    return findRefusal();
  }
}

/**
 * Why it was right to refuse `wanted` while `other` was being replaced, if it was. A deploy is
 * disturbed by a fault or by an undo midway, after which either release may be the one in force.
 */
function excuseFor({ message }, wanted, other, isDisturbed) {
  if (wanted.isMistaken) return 'a mistake';
  if (other.isMistaken) return undefined;
  const mayGoBack = wanted.number < other.number || isDisturbed;
  if (mayGoBack && wanted.differsInStores(other) && message.includes('"recent"'))
    return 'an undeclared store';
  if (!isDisturbed) return undefined;
  if (message.includes('since this instance started')) return 'a start that was overtaken';
  // The last instances that could have emptied the topic are gone.
  const namesTopic = wanted.mustDrain(other) && message.includes(other.traits.hop);
  return namesTopic ? 'unread records' : undefined;
}

module.exports = { Deployment };
