// The Kafka of a chaos run: one node, or three brokers and a controller that no fault touches.
'use strict';
const { randomBytes } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { startBroker } = require('../../support');

const SETTINGS = {
  'transaction.abort.timed.out.transaction.cleanup.interval.ms': 250,
  'broker.heartbeat.interval.ms': 500,
  'broker.session.timeout.ms': 4000,
};

const REPLICATED = {
  'default.replication.factor': 3,
  'min.insync.replicas': 2,
  'offsets.topic.replication.factor': 3,
  'transaction.state.log.min.isr': 2,
  'transaction.state.log.num.partitions': 3,
  'transaction.state.log.replication.factor': 3,
  // Leaders then also move between live brokers.
  'leader.imbalance.check.interval.seconds': 5,
};

class Cluster {
  brokers = [];
  #controllers = [];

  get addresses() {
    return this.brokers.map(({ address }) => address);
  }

  async start(isReplicated) {
    if (!isReplicated) {
      this.brokers.push(await startBroker({ settings: SETTINGS, logLevel: 'info' }));
      return;
    }
    const formatArguments = [`--cluster-id=${randomBytes(16).toString('base64url')}`];
    const startNode = (role, own) => {
      const settings = { ...SETTINGS, ...REPLICATED, ...own };
      return startBroker({ role, settings, formatArguments, logLevel: 'info' });
    };
    const controller = await startNode('controller');
    this.#controllers.push(controller);
    const voters = `1@${controller.addresses.CONTROLLER}`;
    for (const id of [2, 3, 4])
      this.brokers.push(
        await startNode('broker', { 'node.id': id, 'controller.quorum.voters': voters }),
      );
  }

  /** With `keepIn`, each node's log and data move to that directory. */
  async destroy({ keepIn }) {
    const nodes = [...this.#controllers, ...this.brokers];
    await Promise.all(nodes.map((node) => node.kill()));
    for (const [index, node] of nodes.entries()) {
      if (keepIn) fs.renameSync(node.directory, path.join(keepIn, `node-${index + 1}`));
      await node.destroy();
    }
  }
}

module.exports = { Cluster };
