// The Nexmark queries that join.
import { type KStream, type ProcessorContext, Serdes, Stores } from 'streambed';
import { type Auction, type Bid, GRACE_MS, type Topics } from './topics';

interface Match {
  readonly auction: Auction;
  readonly bid: Bid;
}

interface Sale {
  readonly auction: number;
  readonly seller: number;
  readonly expires: number;
  readonly price: number;
}

const LOCAL_STATES = new Set(['OR', 'ID', 'CA']);
const LONGEST_AUCTION_MS = 334;
const OPEN = Stores.keyValue('open', {
  key: Serdes.long,
  value: Serdes.json<Sale>(),
  caching: true,
});

const bestFirst = (a: Bid, b: Bid) =>
  b.price - a.price || a.dateTime - b.dateTime || a.bidder - b.bidder;
const latestFirst = (a: Sale, b: Sale) => b.expires - a.expires || b.auction - a.auction;

export function q3(topics: Topics): void {
  const sellers = topics
    .people()
    .filter((_id, person) => LOCAL_STATES.has(person.state))
    .toTable({ store: 'sellers' });
  const items = topics
    .auctions()
    .filter((_id, auction) => auction.category === 10)
    .toTable({ store: 'auctions' })
    .join(
      sellers,
      (auction, { name, city, state }) => ({ name, city, state, auction: auction.id }),
      {
        foreignKey: (auction) => auction.seller,
        name: 'sold-by',
      },
    );
  topics.write(items.toStream());
}

export function q4(topics: Topics): void {
  const means = validBids(topics)
    .mapValues(({ auction, bid }) => ({ category: auction.category, price: bid.price }))
    .groupByKey()
    .reduce((best, next) => (next.price > best.price ? next : best), {
      store: 'best',
      value: Serdes.json(),
    })
    .groupBy((_id, best) => [best.category, best.price], { key: Serdes.long, value: Serdes.long })
    .aggregate(
      () => ({ total: 0, count: 0 }),
      (_category, price, sum) => ({ total: sum.total + price, count: sum.count + 1 }),
      (_category, price, sum) => ({ total: sum.total - price, count: sum.count - 1 }),
      { store: 'sums', value: Serdes.json<{ total: number; count: number }>() },
    )
    .mapValues(({ total, count }) => (count === 0 ? null : Math.floor(total / count)));
  topics.write(means.toStream());
}

export function q6(topics: Topics): void {
  const means = validBids(topics)
    .process(auctioneer, { key: Serdes.long, value: Serdes.json<Sale>(), stores: [OPEN] })
    .groupByKey()
    .aggregate(
      (): Sale[] => [],
      (_seller, sale, sales) => [...sales, sale].sort(latestFirst).slice(0, 10),
      { store: 'latest', value: Serdes.json<Sale[]>() },
    )
    .mapValues((sales) =>
      Math.floor(sales.reduce((total, sale) => total + sale.price, 0) / sales.length),
    );
  topics.write(means.toStream());
}

/** Keeps each open auction's best price, and forwards it by seller once the auction has expired. */
function auctioneer(context: ProcessorContext<number, Sale>) {
  const open = context.store(OPEN);
  context.schedule({ type: 'stream-time', intervalMs: 1000 }, (timeMs) => {
    for (const [id, sale] of open.all()) {
      if (sale.expires + GRACE_MS >= timeMs) continue;
      context.forward(sale.seller, sale);
      open.delete(id);
    }
  });
  return {
    process(id: number, { auction: { seller, expires }, bid: { price } }: Match) {
      const best = open.get(id);
      if (best === undefined || price > best.price)
        open.put(id, { auction: id, seller, expires, price });
    },
  };
}

export function q9(topics: Topics): void {
  const winners = validBids(topics)
    .groupByKey()
    .reduce((best, next) => (bestFirst(next.bid, best.bid) < 0 ? next : best), {
      store: 'best',
      value: Serdes.json(),
    });
  topics.write(winners.toStream());
}

export function q13(topics: Topics): void {
  topics.write(
    topics.bids().join(
      topics.labels(),
      ({ auction, bidder, price, dateTime }, { label }) => ({
        auction,
        bidder,
        price,
        dateTime,
        label,
      }),
      { foreignKey: (bid) => bid.auction % 10_000 },
    ),
  );
}

export function q20(topics: Topics): void {
  const auctions = topics.auctions().filter((_id, auction) => auction.category === 10);
  topics.write(matches(auctions, topics.bids(), 10_000, 10_000));
}

/** The bids that were made while their auction was open. */
function validBids(topics: Topics) {
  return matches(topics.auctions(), topics.bids(), 0, LONGEST_AUCTION_MS).filter(
    (_id, { auction, bid }) => bid.dateTime <= auction.expires,
  );
}

function matches(
  auctions: KStream<number | null, Auction>,
  bids: KStream<number | null, Bid>,
  beforeMs: number,
  afterMs: number,
) {
  return auctions.join(bids, (auction, bid): Match => ({ auction, bid }), {
    window: { beforeMs, afterMs, graceMs: GRACE_MS },
    store: 'matches',
  });
}
