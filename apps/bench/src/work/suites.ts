import { DATABASE_WORKS, LATENCY } from './database-works.js';
import { FEATURE_WORKS, WIDE_WORKS } from './feature-works.js';
import { LIMIT_WORKS } from './limit-works.js';
import { PEER_WORKS } from './peer-works.js';

export const SUITES = {
  published: [...PEER_WORKS, ...DATABASE_WORKS, LATENCY, ...FEATURE_WORKS],
  limits: LIMIT_WORKS,
  wide: WIDE_WORKS,
};

export const ALL_WORKS = Object.values(SUITES).flat();
