// The option `errorHandlers`: its types and its checks.
import type { StreambedError } from '../../support/errors';
import { type Rule, aTopicName, oneOf, optional, refuseOption, shape } from '../../support/options';

export type ErrorAction = 'fail' | 'skip' | 'dead-letter';

/** A function is given the error, with the record's topic, partition and offset, and chooses. */
export type ErrorHandler = ErrorAction | ((error: StreambedError) => ErrorAction);

/** Each handler but `late` defaults to `fail`. */
export interface ErrorHandlers {
  /** For an input record that its serdes or its timestamp extractor refuse. */
  readonly deserialization?: ErrorHandler;
  /** For a callback or async call that fails, or a row that a store's serdes or limits refuse. */
  readonly processing?: ErrorHandler;
  /** For an output that its serdes refuse, or that is too large for its topic. */
  readonly production?: ErrorHandler;
  /**
   * For a record whose window, join or store has moved past its timestamp. Default `skip`, which
   * logs a warning.
   */
  readonly late?: ErrorHandler;
  /** Where `dead-letter` writes the input record, with Java's `__streams.errors.*` headers. */
  readonly deadLetterTopic?: string;
}

export const anAction = oneOf('fail', 'skip', 'dead-letter');
const aHandler: Rule = optional((value, path) => {
  if (typeof value !== 'function') anAction(value, path);
});
const handlerFields = shape({
  deserialization: aHandler,
  processing: aHandler,
  production: aHandler,
  late: aHandler,
  deadLetterTopic: optional(aTopicName),
});

export const someErrorHandlers: Rule = optional((value, path) => {
  handlerFields(value, path);
  const { deadLetterTopic, ...handlers } = value as ErrorHandlers;
  if (deadLetterTopic === undefined && Object.values(handlers).includes('dead-letter')) {
    refuseOption(`${path}.deadLetterTopic`, "must name a topic when a handler is 'dead-letter'");
  }
});
