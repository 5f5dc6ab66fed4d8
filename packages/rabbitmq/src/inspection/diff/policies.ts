import type { TopologyDifference } from '../../topology/difference.js';
import { textOf, type BrokerState, type FoundPolicy } from './broker-state.js';
import type { Expectation } from './expectation.js';
import { isRiskyKey, riskOf, type Risk } from './policy-risks.js';
import { PolicySet } from './policy-matching.js';

const NAMED_QUEUES = 3;

interface Finding extends Risk {
  policy: FoundPolicy;
  key: string;
  names: Set<string>;
}

/** The policies that undo a guarantee on a queue that the app uses, whether or not that queue exists yet. */
export function harmfulPolicies(expected: Expectation, state: BrokerState): TopologyDifference[] {
  const sets = [new PolicySet(state.policies), new PolicySet(state.operatorPolicies)] as const;
  const report = (
    policy: FoundPolicy,
    { severity, consequence }: Risk,
    names: string[],
  ): TopologyDifference => ({
    kind: 'policy',
    severity: expected.acceptedPolicies.includes(policy.name) ? 'info' : severity,
    policy: policy.name,
    names,
    message: `The ${state.operatorPolicies.includes(policy) ? 'operator ' : ''}policy "${policy.name}" ${consequence}`,
  });
  const harmful = findRisks(expected, state, sets).map(({ policy, key, severity, consequence, names }) => {
    const remedy =
      severity === 'info' ? '' : ' Change the policy, or list it in the option "acceptedPolicies".';
    const fact = `sets ${key} = ${textOf(policy.definition[key])} on ${listed([...names])}.`;
    return report(policy, { severity, consequence: `${fact} ${consequence}${remedy}` }, [...names]);
  });
  const consequence =
    'has a pattern that only the broker can evaluate. Check that it leaves out the helper queues, which are made on first need.';
  const unchecked = sets
    .flatMap(({ unreadable }) => unreadable)
    .filter(({ definition }) => Object.keys(definition).some(isRiskyKey))
    .map((policy) => report(policy, { severity: 'warning', consequence }, []));
  return [...harmful, ...unchecked];
}

/** One finding for each setting and consequence, with all the queues that it holds for. */
function findRisks(
  { queues, topology }: Expectation,
  state: BrokerState,
  [users, operators]: readonly [PolicySet, PolicySet],
): Finding[] {
  const sources = new Set(state.bindings.map(({ exchange }) => exchange));
  const routes = (exchange: string): boolean =>
    sources.has(exchange) ||
    [...topology.bindingsFrom(exchange)].length > 0 ||
    'alternate-exchange' in ((state.exchanges.get(exchange) ?? topology.exchange(exchange))?.arguments ?? {});
  const findings = new Map<string, Finding>();
  for (const { name, role, definition, unneeded } of queues) {
    const found = state.queues.get(name);
    const queue = found ?? definition;
    if (!queue) continue;
    const combinations = pairs(
      users.applyingTo(name, queue.type, found?.policy),
      operators.applyingTo(name, queue.type, found?.operator_policy),
    );
    for (const policies of combinations) {
      const underPolicy = { role, type: queue.type, arguments: queue.arguments, policies, routes };
      for (const policy of policies) {
        for (const [key, value] of Object.entries(policy.definition)) {
          const risk = riskOf(underPolicy, key, value);
          if (!risk) continue;
          const severity = unneeded && risk.severity === 'error' ? 'warning' : risk.severity;
          const id = JSON.stringify([
            policy.name,
            state.policies.includes(policy),
            key,
            severity,
            risk.consequence,
          ]);
          const finding = findings.get(id) ?? { ...risk, severity, policy, key, names: new Set() };
          findings.set(id, finding);
          finding.names.add(name);
        }
      }
    }
  }
  return [...findings.values()];
}

/** Each way to take one from either list, or from the only one that has any. */
function pairs<T>(first: T[], second: T[]): T[][] {
  if (first.length === 0 || second.length === 0) return [...first, ...second].map((it) => [it]);
  return first.flatMap((a) => second.map((b) => [a, b]));
}

function listed(names: string[]): string {
  const named = names.slice(0, NAMED_QUEUES).map((name) => `"${name}"`);
  return named.join(', ') + (names.length > NAMED_QUEUES ? ` and ${names.length - NAMED_QUEUES} more` : '');
}
