import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { balances, formatTally, tally, type Expected, type Found } from '../src/tally.js';

const runs = fc.array(fc.constantFrom('paid', 'declined'), { maxLength: 10 }).map((outcomes): Expected => ({
  orders: ['paid' as const, 'paid' as const, ...outcomes].map((outcome, index) => ({
    id: `order-${index}`,
    amountInCents: 100,
    outcome,
  })),
  notices: [{ id: 'sign-in', channel: 'sms' }],
}));

function flawless({ orders, notices }: Expected): Found {
  const paid = orders.filter(({ outcome }) => outcome === 'paid');
  const channels = ['push', 'sms', 'email'] as const;
  return {
    orders: orders.map(({ id, outcome }) => ({ id, status: outcome })).reverse(),
    ledger: orders.map(({ id, ...rest }) => ({ orderId: id, ...rest })),
    charges: paid.map(({ id, amountInCents }) => ({ idempotencyKey: id, amountInCents })),
    deliveries: [
      ...notices,
      ...paid.flatMap(({ id }) => channels.map((channel) => ({ id: `confirmed:${id}`, channel }))),
    ],
    queued: [],
  };
}

const FLAWS: ((items: unknown[], at: number) => unknown)[] = [
  (items, at) => items.splice(at, 1),
  (items, at) => items.push(items[at]),
  // A loss and a duplicate, which leave the count as it was.
  (items, at) => (items[at] = items.at(at - 1)),
];

it('balances for a flawless run, and for no run with something lost or doubled', () => {
  const lists = fc.constantFrom('orders', 'ledger', 'charges', 'deliveries');
  fc.assert(
    fc.property(runs, lists, fc.constantFrom(...FLAWS), fc.nat(), (expected, list, flaw, at) => {
      const found = flawless(expected);
      expect(balances(tally(expected, found))).toBe(true);

      flaw(found[list], at % found[list].length);
      expect(balances(tally(expected, found))).toBe(false);
    }),
    { seed: 1 },
  );
});

it('names a wrong amount and a message that is left', () => {
  const expected: Expected = { orders: [{ id: 'a', amountInCents: 100, outcome: 'paid' }], notices: [] };
  const flaws = { charges: [{ idempotencyKey: 'a', amountInCents: 200 }], queued: ['order.payment.dlq'] };

  const text = formatTally(tally(expected, { ...flawless(expected), ...flaws }));

  expect(text).toMatch(/orders paid +1 +1 +ok/);
  expect(text).toMatch(/gateway charges +1 +1 +WRONG: 1 extra of a 200/);
  expect(text).toMatch(/left in the broker +0 +1 +WRONG: 1 extra of order\.payment\.dlq/);
});
