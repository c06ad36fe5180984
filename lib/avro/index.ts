export { SchemaRegistry } from './schema-registry';
export type { AvroSerdeOptions, SchemaRegistryOptions } from './options';
