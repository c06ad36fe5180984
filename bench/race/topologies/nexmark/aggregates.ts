// The Nexmark queries that aggregate bids. A list of counts has the count of all bids first, and
// then that of each price band.
import { type FixedKeyProcessorContext, Serdes, Stores, Windows } from 'streambed';
import { type Bid, GRACE_MS, type Topics } from './topics';

type Counts = readonly number[];
type Offer = Pick<Bid, 'auction' | 'bidder' | 'price' | 'dateTime'>;

/** Each number has a bit for each of the counts to which the bid adds one. */
interface Firsts {
  readonly bids: number;
  readonly bidders: number;
  readonly auctions: number;
  readonly dateTime: number;
}

interface Activity {
  readonly bids: Counts;
  readonly bidders: Counts;
  readonly auctions: Counts;
  readonly latest: number;
}

interface Prices {
  readonly bids: Counts;
  readonly least: number;
  readonly most: number;
  readonly total: number;
}

const DAY_MS = 86_400_000;
const SEEN = Stores.keyValue('seen', { key: Serdes.string, value: Serdes.int, caching: true });

const dayOf = (bid: Bid) => Math.floor(bid.dateTime / DAY_MS);
const noCounts = (): Counts => [0, 0, 0, 0];
/** The counts that a price belongs to, as bits. */
const countsOf = (price: number) => 1 | (price < 10_000 ? 2 : price < 1_000_000 ? 4 : 8);
const increment = (counts: Counts, bits: number) =>
  counts.map((count, at) => count + ((bits >> at) & 1));

export function q15(topics: Topics): void {
  const reports = activity(topics, (bid) => `${dayOf(bid)}`).mapValues(
    ({ bids, bidders, auctions }) => ({ bids, bidders, auctions }),
  );
  topics.write(reports.toStream());
}

export function q16(topics: Topics): void {
  const reports = activity(topics, (bid) => `${bid.channel}/${dayOf(bid)}`).mapValues(
    ({ bids, bidders, auctions, latest }) => {
      const minute = new Date(latest).toISOString().slice(11, 16);
      return { bids, bidders, auctions, minute };
    },
  );
  topics.write(reports.toStream());
}

/** Counts each group's bids, and its distinct bidders and auctions. */
function activity(topics: Topics, group: (bid: Bid) => string) {
  return topics
    .bids()
    .map((_id, bid) => {
      const { auction, bidder, price, dateTime } = bid;
      return [group(bid), { auction, bidder, price, dateTime }];
    })
    .repartition({ key: Serdes.string, value: Serdes.json<Offer>(), name: 'offers' })
    .processValues(firstFinder, { stores: [SEEN] })
    .groupByKey()
    .aggregate(
      () => ({ bids: noCounts(), bidders: noCounts(), auctions: noCounts(), latest: 0 }),
      (_group, firsts, total) => ({
        bids: increment(total.bids, firsts.bids),
        bidders: increment(total.bidders, firsts.bidders),
        auctions: increment(total.auctions, firsts.auctions),
        latest: Math.max(total.latest, firsts.dateTime),
      }),
      { store: 'activity', value: Serdes.json<Activity>() },
    );
}

/** Finds the counts in which a bid's bidder and auction are new to its group. */
function firstFinder(context: FixedKeyProcessorContext<Firsts>) {
  const seen = context.store(SEEN);
  const unseen = (id: string, counts: number) => {
    const before = seen.get(id) ?? 0;
    if ((counts & ~before) !== 0) seen.put(id, before | counts);
    return counts & ~before;
  };
  return {
    process(group: string, { auction, bidder, price, dateTime }: Offer) {
      const bids = countsOf(price);
      const bidders = unseen(`${group}/bidder/${bidder}`, bids);
      const auctions = unseen(`${group}/auction/${auction}`, bids);
      context.forward({ bids, bidders, auctions, dateTime });
    },
  };
}

export function q17(topics: Topics): void {
  const reports = topics
    .bids()
    .groupByKey()
    .windowedBy(Windows.tumbling({ sizeMs: DAY_MS, graceMs: GRACE_MS }))
    .aggregate(
      () => ({ bids: noCounts(), least: 0, most: 0, total: 0 }),
      (_id, { price }, day) => ({
        bids: increment(day.bids, countsOf(price)),
        least: day.bids[0] === 0 ? price : Math.min(day.least, price),
        most: Math.max(day.most, price),
        total: day.total + price,
      }),
      { store: 'prices', value: Serdes.json<Prices>() },
    )
    .mapValues((day) => ({ ...day, mean: Math.floor(day.total / day.bids[0]!) }));
  topics.write(reports.toStream());
}

export function q18(topics: Topics): void {
  const latest = topics
    .bids()
    .groupBy((_id, bid) => `${bid.bidder}/${bid.auction}`, { key: Serdes.string })
    .reduce((last, bid) => (bid.dateTime >= last.dateTime ? bid : last), { store: 'latest' });
  topics.write(latest.toStream());
}

export function q19(topics: Topics): void {
  const dearest = topics
    .bids()
    .groupByKey()
    .aggregate(
      (): Bid[] => [],
      (_id, bid, top) => rank(top, bid),
      { store: 'dearest', value: Serdes.json<Bid[]>() },
    );
  topics.write(dearest.toStream());
}

/** Puts a bid behind all that are at least as dear, and keeps ten. */
function rank(top: Bid[], bid: Bid): Bid[] {
  const place = top.findLastIndex(({ price }) => price >= bid.price) + 1;
  return place === 10 ? top : top.toSpliced(place, 0, bid).slice(0, 10);
}
