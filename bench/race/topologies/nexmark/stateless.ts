// The Nexmark queries that keep no state.
import type { Bid, Topics } from './topics';

const CHANNEL_IDS = new Map([
  ['apple', '0'],
  ['google', '1'],
  ['facebook', '2'],
  ['baidu', '3'],
]);
const CHANNEL_ID = /[&?]channel_id=([^&]*)/;

const euros = (bid: Bid) => (bid.price * 908) / 1000;

export function q0(topics: Topics): void {
  topics.write(
    topics.bids().mapValues(({ auction, bidder, price, dateTime, extra }) => ({
      auction,
      bidder,
      price,
      dateTime,
      extra,
    })),
  );
}

export function q1(topics: Topics): void {
  topics.write(
    topics.bids().mapValues((bid) => ({
      auction: bid.auction,
      bidder: bid.bidder,
      price: euros(bid),
      dateTime: bid.dateTime,
      extra: bid.extra,
    })),
  );
}

export function q2(topics: Topics): void {
  topics.write(
    topics
      .bids()
      .filter((_id, bid) => bid.auction % 123 === 0)
      .mapValues(({ auction, price }) => ({ auction, price })),
  );
}

export function q14(topics: Topics): void {
  topics.write(
    topics
      .bids()
      .filter((_id, bid) => euros(bid) > 1_000_000 && euros(bid) < 50_000_000)
      .mapValues((bid) => ({
        auction: bid.auction,
        bidder: bid.bidder,
        price: euros(bid),
        timeOfDay: timeOfDay(bid.dateTime),
        dateTime: bid.dateTime,
        extra: bid.extra,
        cs: occurrences(bid.extra, 'c'),
      })),
  );
}

export function q21(topics: Topics): void {
  topics.write(
    topics
      .bids()
      .mapValues(({ auction, bidder, price, channel, url }) => ({
        auction,
        bidder,
        price,
        channel,
        channelId: CHANNEL_IDS.get(channel.toLowerCase()) ?? CHANNEL_ID.exec(url)?.[1],
      }))
      .filter((_id, bid) => bid.channelId !== undefined),
  );
}

export function q22(topics: Topics): void {
  topics.write(
    topics.bids().mapValues(({ auction, bidder, price, channel, url }) => {
      const parts = url.split('/');
      return { auction, bidder, price, channel, dir1: parts[3], dir2: parts[4], dir3: parts[5] };
    }),
  );
}

function timeOfDay(timeMs: number): string {
  const hour = Math.floor(timeMs / 3_600_000) % 24;
  if (hour >= 8 && hour <= 18) return 'day';
  return hour <= 6 || hour >= 20 ? 'night' : 'other';
}

function occurrences(text: string, letter: string): number {
  let count = 0;
  for (let at = text.indexOf(letter); at >= 0; at = text.indexOf(letter, at + 1)) count++;
  return count;
}
