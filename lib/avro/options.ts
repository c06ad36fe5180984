// The options of streambed/avro. Their error messages never show a URL or a credential.
import { types } from 'node:util';
import {
  type Rule,
  aBoolean,
  aFunction,
  anInteger,
  anObject,
  isRecord,
  optional,
  refuseOption,
  rule,
  shape,
} from '../support/options';

export interface SchemaRegistryOptions {
  /** An `http` or `https` URL, or several of one registry, which are tried in turn. */
  readonly url: string | readonly string[];
  /** HTTP basic authentication, or a bearer token. A function is called before each request. */
  readonly auth?:
    | { readonly username: string; readonly password: string }
    | { readonly token: string | (() => string | Promise<string>) };
  /** As PEM: the authorities to trust, and this client's own key and certificate. */
  readonly tls?: {
    readonly ca?: string | Buffer;
    readonly key?: string | Buffer;
    readonly cert?: string | Buffer;
  };
  /** How long a request may take with all its retries. Default 60000. */
  readonly timeoutMs?: number;
}

export interface AvroSerdeOptions {
  /**
   * The schema that values are written with and read as, as an object or as JSON text. Without it
   * the serde cannot write, and reads each record as its writer's schema says.
   */
  readonly schema?: string | object;
  /** With false, the schema must be in each subject already. Default true. */
  readonly autoRegister?: boolean;
  /** Called for each topic that is read or written. Default `<topic>-key` or `<topic>-value`. */
  readonly subject?: (topic: string, isKey: boolean) => string;
  /** For avsc's `Type.forSchema`, such as `logicalTypes` and `wrapUnions`. */
  readonly typeOptions?: object;
}

/** As `rule`, but the message does not show the value. */
function secret(expected: string, accepts: (value: unknown) => boolean): Rule {
  return (value, path) => {
    if (!accepts(value)) refuseOption(path, `must be ${expected}`);
  };
}

/** As `shape`, whose own message would show a value that is not an object. */
function secretShape(expected: string, fields: Record<string, Rule>): Rule {
  return (value, path) => {
    secret(expected, isRecord)(value, path);
    shape(fields)(value, path);
  };
}

const aUrl: Rule = (value, path) => {
  const url = typeof value === 'string' && URL.canParse(value) ? new URL(value) : undefined;
  if (!url || !['http:', 'https:'].includes(url.protocol))
    refuseOption(path, 'must be a URL that starts with http:// or https://');
  if ((value as string).includes('@') || url.search || url.hash)
    refuseOption(path, 'must hold no credentials, query or fragment. Pass credentials as auth');
};
const someUrls: Rule = (value, path) => {
  if (!Array.isArray(value) || value.length === 0) aUrl(value, path);
  else for (const [index, url] of value.entries()) aUrl(url, `${path}[${index}]`);
};

export const aToken = secret(
  'a non-empty string of printable ASCII characters',
  (value) => typeof value === 'string' && /^[!-~]+$/.test(value),
);
const aText = secret('a string', (value) => typeof value === 'string');
const aPem = optional(
  secret('a string or a Buffer', (value) => typeof value === 'string' || types.isUint8Array(value)),
);
const aLogin = shape({ username: aText, password: aText });
const aBearer = shape({
  token: (value, path) => {
    if (typeof value !== 'function') aToken(value, path);
  },
});

export const someRegistryOptions = secretShape('an object such as { url }', {
  url: someUrls,
  auth: optional((value, path) => {
    secret('{ username, password } or { token }', isRecord)(value, path);
    ('token' in (value as object) ? aBearer : aLogin)(value, path);
  }),
  tls: optional(secretShape('an object', { ca: aPem, key: aPem, cert: aPem })),
  timeoutMs: optional(anInteger(1, 240_000)),
});

export const someSerdeOptions = shape({
  schema: optional(
    rule(
      'an Avro schema, as an object or as JSON text',
      (value) => typeof value === 'string' || (typeof value === 'object' && value !== null),
    ),
  ),
  autoRegister: optional(aBoolean),
  subject: optional(aFunction),
  typeOptions: optional(anObject),
});
