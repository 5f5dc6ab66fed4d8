// The package has types for this module, but not at this path.
declare module 'class-transformer/cjs/storage.js' {
  import type { MetadataStorage } from 'class-transformer/types/MetadataStorage.js';

  type Lists = Record<'_typeMetadatas' | '_transformMetadatas', Map<unknown, Map<string, unknown>>>;
  export const defaultMetadataStorage: Pick<MetadataStorage, keyof MetadataStorage> & Lists;
}
