export { FederationUpstream, type FederationUpstreamOptions } from './federation-upstream.js';
export { Policy, type PolicyOptions } from './policy.js';
export { Shovel, type ShovelOptions } from './shovel.js';
