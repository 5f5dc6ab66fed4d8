import type { BatchObservableCallback, Meter, Observable } from '@opentelemetry/api';

/** Gauges of one meter, and the function that observes them whenever metrics are collected. */
export interface Gauges {
  gauges: Observable[];
  observe: BatchObservableCallback;
}

export interface GaugeSource {
  gaugesOf(meter: Meter): Gauges;
}
