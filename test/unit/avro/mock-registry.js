// The part of Confluent's schema registry that serdes use, on loopback.
'use strict';
const { once } = require('node:events');
const http = require('node:http');
const https = require('node:https');
const { json } = require('node:stream/consumers');
const { Type } = require('avsc');

const canonical = (schema) =>
  JSON.stringify(typeof schema === 'string' ? JSON.parse(schema) : schema);

class MockRegistry {
  /** `METHOD path` of each request. */
  requests = [];
  /** May return `[status, body]` to answer in the registry's place, or a promise to delay it. */
  intercept = () => undefined;
  subjects = new Map();
  #schemas = [];
  #server;

  async start(tls) {
    const listener = async (request, response) => {
      const body = request.method === 'POST' ? await json(request) : undefined;
      this.requests.push(`${request.method} ${request.url}`);
      const [status, reply] = (await this.intercept(request)) ?? this.#answer(request.url, body);
      response.writeHead(status).end(JSON.stringify(reply));
    };
    this.#server = tls ? https.createServer(tls, listener) : http.createServer(listener);
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.url = `http${tls ? 's' : ''}://127.0.0.1:${this.#server.address().port}`;
    return this;
  }

  async stop() {
    this.#server.closeAllConnections();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  /** Holds the requests whose path matches, until the returned function is called. */
  hold(pattern) {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    this.intercept = ({ url }) => (pattern.test(url) ? released : undefined);
    return () => release();
  }

  register(subject, schema, more) {
    const entry = { schema: canonical(schema), ...more };
    const known = this.#schemas.findIndex((other) => other.schema === entry.schema) + 1;
    const id = known || this.#schemas.push(entry);
    const ids = this.subjects.get(subject) ?? [];
    this.subjects.set(subject, ids.includes(id) ? ids : [...ids, id]);
    return id;
  }

  /** Registers the schema, and gives what another producer would write. */
  encode(subject, schema, value) {
    return framed(this.register(subject, schema), Type.forSchema(schema).toBuffer(value));
  }

  #answer(url, body) {
    const [, collection, name, part, version] = url
      .split('?')[0]
      .split('/')
      .map(decodeURIComponent);
    const missing = (code) => [404, { error_code: code, message: 'Not found' }];
    if (collection === 'schemas')
      return this.#schemas[part - 1] ? [200, this.#schemas[part - 1]] : missing(40403);
    if (collection !== 'subjects') return missing(404);
    if (body && part) return [200, { id: this.register(name, body.schema) }];
    const entries = this.subjects.get(name)?.map((id) => ({ id, ...this.#schemas[id - 1] }));
    if (!entries) return missing(40401);
    if (!body && !version) return [200, entries.map((_, index) => index + 1)];
    const entry = body
      ? entries.find(({ schema }) => schema === canonical(body.schema))
      : entries[version - 1];
    return entry ? [200, entry] : missing(body ? 40403 : 40402);
  }
}

function framed(id, body) {
  const prefix = Buffer.alloc(5);
  prefix.writeInt32BE(id, 1);
  return Buffer.concat([prefix, Buffer.from(body)]);
}

const record = (name, ...fields) => ({ type: 'record', name, fields });
const amount = { name: 'amount', type: 'long' };
const ORDER_V1 = record('Order', amount);
const ORDER_V2 = record('Order', amount, { name: 'currency', type: 'string', default: 'EUR' });

module.exports = { MockRegistry, ORDER_V1, ORDER_V2, framed, record };
