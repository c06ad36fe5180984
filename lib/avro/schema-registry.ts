import type { Serde } from '../serdes/serde';
import { AvroSerde } from './avro-serde';
import {
  type AvroSerdeOptions,
  type SchemaRegistryOptions,
  someRegistryOptions,
  someSerdeOptions,
} from './options';
import { RegistryClient } from './registry-client';
import { SchemaCache } from './schema-cache';

/** A client of a registry with Confluent's API. It keeps no connection, and needs no closing. */
export class SchemaRegistry {
  readonly #cache: SchemaCache;

  constructor(options: SchemaRegistryOptions) {
    someRegistryOptions(options, 'options');
    this.#cache = new SchemaCache(new RegistryClient(options));
  }

  /** A serde for keys or values, of any topic or store. Nothing checks that the schema fits `T`. */
  serde<T = unknown>(options: AvroSerdeOptions = {}): Serde<T> {
    someSerdeOptions(options, 'options');
    return new AvroSerde<T>(this.#cache, options);
  }
}
