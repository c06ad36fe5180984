// Must compile against the published types, with neither optional peer installed.
import { type KafkaStreams, Serdes, type StoreMetrics, attachStore } from 'streambed';

declare const app: KafkaStreams;

const metrics = app.metrics();
export const commits: number = metrics.app.commitsTotal;
export const ratios: number[] = metrics.stores.map((store: StoreMetrics) => store.memtableHitRatio);
// @ts-expect-error The lag is not always known.
export const lags: number[] = metrics.inputs.map((input) => input.consumerLag);
// @ts-expect-error There is no such metric.
export const missing: unknown = metrics.app.commitTotal;

const counts = attachStore(app.shareStore('counts'), { key: Serdes.string, value: Serdes.long });
export const count: number | undefined = counts.get('a');
// @ts-expect-error The keys are strings.
counts.get(1);
