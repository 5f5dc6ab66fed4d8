import type { ApplicationConfig } from '@nestjs/core';
import type { BrokerOptions, EnhancerKind } from '../broker/options/module-options.js';

const GETTERS: Record<EnhancerKind, (keyof ApplicationConfig)[]> = {
  guards: ['getGlobalGuards', 'getGlobalRequestGuards'],
  interceptors: ['getGlobalInterceptors', 'getGlobalRequestInterceptors'],
  pipes: ['getGlobalPipes', 'getGlobalRequestPipes'],
  filters: ['getGlobalFilters', 'getGlobalRequestFilters'],
};

/** A live view of the app's config with only the chosen kinds of app-wide enhancers. Nothing if none is chosen. */
export function globalsOf(
  config: ApplicationConfig,
  chosen: BrokerOptions['globalEnhancers'],
): ApplicationConfig | undefined {
  if (chosen === true) return config;
  if (chosen === false || chosen.length === 0) return undefined;
  const hidden = Object.entries(GETTERS).flatMap(([kind, getters]) =>
    chosen.includes(kind as EnhancerKind) ? [] : getters,
  );
  return Object.assign(
    Object.create(config) as ApplicationConfig,
    Object.fromEntries(hidden.map((name) => [name, (): never[] => []])),
  );
}
