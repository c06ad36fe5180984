// The network between one instance and the brokers: a relay on loopback for each broker.
'use strict';
const { once } = require('node:events');
const net = require('node:net');
const { addressBytes, readFrames, replaceBytes } = require('../../broker/relay');

const HOST = '127.0.0.1';

class Route {
  #sockets = new Set();
  /** While the route is cut: what it has not passed on. */
  #held;
  #refuses = false;
  #healing;

  /** `rewrite` changes each of the broker's answers. */
  constructor(address, rewrite) {
    this.brokerPort = Number(address.split(':')[1]);
    this.server = net.createServer({ noDelay: true }, (client) => this.#serve(client, rewrite));
  }

  get port() {
    return this.server.address().port;
  }

  cut(kind, durationMs) {
    clearTimeout(this.#healing);
    this.#held ??= [];
    this.#refuses = kind === 'reset';
    if (this.#refuses) this.#reset();
    this.#healing = setTimeout(() => {
      if (kind !== 'delay') this.#reset();
      const held = this.#held;
      [this.#held, this.#refuses] = [undefined, false];
      for (const pass of held) pass();
    }, durationMs);
  }

  async close() {
    clearTimeout(this.#healing);
    this.#reset();
    await once(this.server.close(), 'close');
  }

  #reset() {
    for (const socket of this.#sockets) socket.destroy();
  }

  #serve(client, rewrite) {
    if (this.#refuses) return void client.destroy();
    const broker = net.connect({ host: HOST, port: this.brokerPort, noDelay: true });
    const pass = (action) => (this.#held ? this.#held.push(action) : action());
    for (const [socket, other] of [
      [client, broker],
      [broker, client],
    ]) {
      this.#sockets.add(socket);
      socket.on('error', () => undefined);
      socket.on('close', () => {
        this.#sockets.delete(socket);
        pass(() => other.destroySoon());
      });
    }
    client.on('data', (chunk) => pass(() => broker.write(chunk)));
    readFrames(broker, (answer) => pass(() => client.write(rewrite(answer))));
  }
}

class Link {
  #routes;
  /** Each broker's address with its relay's, since clients go on to whatever address is named. */
  #addresses;

  static async open(brokers) {
    const link = new Link();
    const rewrite = (answer) =>
      link.#addresses.reduce((frame, pair) => replaceBytes(frame, ...pair), answer);
    const routes = (link.#routes = brokers.map((address) => new Route(address, rewrite)));
    await Promise.all(routes.map(({ server }) => once(server.listen(0, HOST), 'listening')));
    link.#addresses = routes.map(({ brokerPort, port }) =>
      [brokerPort, port].map((each) => addressBytes(HOST, each)),
    );
    return link;
  }

  get brokers() {
    return this.#routes.map(({ port }) => `${HOST}:${port}`);
  }

  /**
   * Cuts the way to the broker at `index`, or else to all. With 'reset', connections fail at once.
   * With 'loss' they are silent and then fail, and with 'delay' they are silent and then go on.
   */
  cut(kind, durationMs, index) {
    for (const route of index === undefined ? this.#routes : [this.#routes[index]])
      route.cut(kind, durationMs);
  }

  async close() {
    await Promise.all(this.#routes.map((route) => route.close()));
  }
}

module.exports = { Link };
