// The codec of Serdes.json(), which turns each way that JSON can fail into an error with a remedy.
import { messageOf, quote } from '../../support/errors';
import { type Site, USE_WRITERS_SERDE, failRead, failWrite } from '../codec';
import type { Codec } from '../serde';
import { UnfitPart } from '../unfit';
import { Json } from '.';

function refuseText(site: Site, cause: unknown): never {
  if (!(cause instanceof UnfitPart))
    failRead(site, `it is not JSON. ${USE_WRITERS_SERDE}`, { cause });
  failRead(
    site,
    `its JSON has ${cause.describe()}. Mend the producer, or read the text with Serdes.string ` +
      'and parse it yourself',
  );
}

function refuseValue(site: Site, cause: unknown): never {
  if (!(cause instanceof UnfitPart)) {
    const problem = `writing it as JSON threw ${quote(messageOf(cause))}`;
    failWrite(site, problem, 'Convert it to plain data, or pass another serde', { cause });
  }
  const expected = site.isInternal ? 'what it can read back equal' : 'what JSON can hold';
  failWrite(
    site,
    `Serdes.json() takes ${expected}, but got ${cause.describe()}`,
    `Convert it to plain data, or pass { ${site.isKey ? 'key' : 'value'}: Serdes.structured() }, ` +
      'which also holds Map, Set, Date, bigint, Buffer and non-finite numbers',
  );
}

export function jsonCodec(site: Site): Codec<unknown> {
  const format = new Json(site);
  return {
    read(source, view, start, end) {
      try {
        return format.parse(source, view, start, end);
      } catch (cause) {
        refuseText(site, cause);
      }
    },
    write(writer, value) {
      try {
        format.write(writer, value);
        return true;
      } catch (cause) {
        refuseValue(site, cause);
      }
    },
  };
}
