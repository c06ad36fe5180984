// The Nexmark queries with windows.
import { Serdes, Windows } from 'streambed';
import { WHOLE_RUN_MS } from '../grace';
import { type Bid, GRACE_MS, type Topics } from './topics';

interface Hottest {
  readonly bids: number;
  readonly auctions: readonly number[];
}

interface Dearest {
  readonly price: number;
  readonly bids: readonly Bid[];
}

interface Newcomer {
  readonly name: string | null;
  readonly auctions: number;
}

const SIZE_MS = 10_000;

export function q5(topics: Topics): void {
  const windows = Windows.hopping({ sizeMs: SIZE_MS, advanceMs: 2000, graceMs: GRACE_MS });
  const hottest = topics
    .bids()
    .groupByKey()
    .windowedBy(windows, { emit: 'final' })
    .count({ store: 'counts' })
    .toStream()
    .map(
      ({ key, window }, bids): [number, Hottest] => [
        window.start,
        { bids: bids!, auctions: [key] },
      ],
      {
        key: Serdes.long,
        value: Serdes.json<Hottest>(),
      },
    )
    .groupByKey()
    .reduce(hotter, { store: 'hottest' });
  topics.write(hottest.toStream());
}

function hotter(first: Hottest, second: Hottest): Hottest {
  if (first.bids !== second.bids) return first.bids > second.bids ? first : second;
  const auctions = [...first.auctions, ...second.auctions].sort((a, b) => a - b);
  return { bids: first.bids, auctions };
}

export function q7(topics: Topics): void {
  const dearest = topics
    .bids()
    .mapValues((bid): Dearest => ({ price: bid.price, bids: [bid] }), { value: Serdes.json() })
    .groupByKey()
    .windowedBy(Windows.tumbling({ sizeMs: SIZE_MS, graceMs: GRACE_MS }), { emit: 'final' })
    .reduce(dearer, { store: 'of-auction' })
    .toStream()
    .groupBy(({ window }) => window.start, { key: Serdes.long })
    .reduce(dearer, { store: 'of-window' });
  topics.write(dearest.toStream());
}

function dearer(first: Dearest, second: Dearest): Dearest {
  if (first.price !== second.price) return first.price > second.price ? first : second;
  const bids = [...first.bids, ...second.bids].sort((a, b) => a.auction - b.auction);
  return { price: first.price, bids };
}

export function q8(topics: Topics): void {
  const bySeller = topics
    .auctions()
    .groupBy((_id, auction) => auction.seller, { key: Serdes.long, name: 'by-seller' });
  const newcomers = topics
    .people()
    .groupByKey()
    .cogroup<Newcomer>((_id, { name }, { auctions }) => ({ name, auctions }))
    .cogroup(bySeller, (_id, _auction, { name, auctions }) => ({ name, auctions: auctions + 1 }))
    .windowedBy(Windows.tumbling({ sizeMs: SIZE_MS, graceMs: WHOLE_RUN_MS }))
    .aggregate(() => ({ name: null, auctions: 0 }), { store: 'newcomers', value: Serdes.json() })
    .toStream()
    .filter((_key, row) => row !== null && row.name !== null && row.auctions > 0);
  topics.write(newcomers);
}

export function q11(topics: Topics): void {
  const sessions = topics
    .bids()
    .groupBy((_id, bid) => bid.bidder, { key: Serdes.long })
    .windowedBy(Windows.session({ gapMs: SIZE_MS, graceMs: WHOLE_RUN_MS }))
    .count({ store: 'sessions' });
  topics.write(sessions.toStream());
}
