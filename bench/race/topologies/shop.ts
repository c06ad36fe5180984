// Totals each shop's carts and purchases in hopping windows, as java/shop/ShopTopology.java does.
import { Serdes, type StreamsBuilder, Windows } from 'streambed';
import { WHOLE_RUN_MS } from './grace';

/** The fields that the topology uses. java/shop/ShopEvent.java has them all. */
interface ShopEvent {
  readonly shop: string;
  readonly device: { readonly bot?: true };
  readonly items?: readonly {
    readonly title: string;
    readonly category: string;
    readonly quantity: number;
    readonly price: number;
  }[];
}

interface Totals {
  readonly events: number;
  readonly cents: number;
  readonly units: Record<string, number>;
  readonly dearestCents: number;
  readonly dearest: string;
}

export function shopTotals(builder: StreamsBuilder, input: string, output: string): void {
  builder
    .stream(input, { key: Serdes.string, value: Serdes.json<ShopEvent>() })
    .filter((_visitor, event) => event.items !== undefined && event.device.bot === undefined)
    .groupBy((_visitor, event) => event.shop, { key: Serdes.string })
    .windowedBy(Windows.hopping({ sizeMs: 60_000, advanceMs: 15_000, graceMs: WHOLE_RUN_MS }))
    .aggregate(
      () => ({ events: 0, cents: 0, units: {}, dearestCents: 0, dearest: '' }),
      (_shop, event, total) => add(total, event),
      { store: 'totals', value: Serdes.json<Totals>() },
    )
    .toStream()
    .to(output);
}

function add(total: Totals, event: ShopEvent): Totals {
  const { units } = total;
  let { cents, dearestCents, dearest } = total;
  for (const { title, category, quantity, price } of event.items!) {
    const each = Math.round(price * 100);
    cents += each * quantity;
    units[category] = (units[category] ?? 0) + quantity;
    if (each > dearestCents || (each === dearestCents && title < dearest)) {
      dearestCents = each;
      dearest = title;
    }
  }
  return { events: total.events + 1, cents, units, dearestCents, dearest };
}
