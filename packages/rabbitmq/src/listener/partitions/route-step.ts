import type { Broker } from '../../broker/broker.js';
import type { Delivery } from '../../delivery/delivery.js';
import { keepTrying, obstacle, type Obstacle } from '../../delivery/keep-trying.js';
import { readKey, type KeyFunction } from '../../delivery/key.js';
import type { ListenerState } from '../../delivery/listener-state.js';
import { DONE, failedForGood, REQUEUED, type Outcome, type Receive, type Step } from '../../delivery/step.js';
import { KeyOrder } from '../../delivery/gate/key-order.js';
import { addressed, type AddressedMessage } from '../../message/message.js';
import { memberBits, routedCopy } from '../../message/routed.js';
import { isIncomplete } from '../../retry/failed-copy.js';
import { invalidMessage, isRabbitError, messageOf, type RabbitError } from '../../support/errors.js';
import { whenLoopIsFree } from '../../support/event-loop.js';
import { HelperName } from '../../support/helper-names.js';
import { deferred, type MaybePromise } from '../../support/maybe-promise.js';
import { partitionOf } from '../../topology/partitions.js';
import type { ListenerPlan } from '../plan/plan.js';
import { opened, outcomeOfAll } from '../steps/open.js';

interface RouteParts {
  readonly plan: ListenerPlan;
  readonly broker: Broker;
  readonly state: ListenerState;
}

/**
 * Moves each delivery of the listener's own queue to the partition of its key. It does not wait at the gate, since
 * all instances depend on it. Only what has no key goes on from here, to be parked.
 */
export function route({ plan, broker, state }: RouteParts, keyOf: KeyFunction, count: number): Step<Receive> {
  // A key's next move waits for the confirm of its last, which it would pass if the broker nacked that.
  const order = new KeyOrder();
  const sequences = Array.from({ length: count }, () => 0);
  const queueTtl = Number(plan.definition?.arguments['x-message-ttl'] ?? Infinity);

  function sort(delivery: Delivery, park: Receive): MaybePromise<Outcome> {
    if (!delivery.source.accepting) return REQUEUED;
    const keys = new Set<string>();
    const membersIn = new Map<number, number[]>();
    const parked: MaybePromise<Outcome>[] = [];
    const all = [opened(delivery, plan.processors.afterReceivePostProcessors)].flat();
    for (const it of all) {
      try {
        const key = readKey(it, keyOf, 'ordered');
        const partition = partitionOf(key, count);
        keys.add(key);
        if (!membersIn.has(partition)) membersIn.set(partition, []);
        membersIn.get(partition)?.push(it.findings.member?.index ?? 0);
      } catch (error) {
        parked.push(park(it.with({ fault: { error } })));
      }
    }
    const isSplit = all.length > 1;
    if (!isSplit && parked[0]) return parked[0];
    return inTurn(keys, delivery, async () => {
      const moves = Array.from(membersIn, ([partition, members]) =>
        move(delivery, partition, isSplit ? memberBits(members) : undefined),
      );
      const outcomes = await Promise.all([...moves, ...(parked as Promise<Outcome>[])]);
      const failure = outcomes.find((it) => it.kind === 'failed');
      return failure ? park(delivery.with({ fault: failure })) : outcomeOfAll(outcomes);
    });
  }

  /** Calls `work` once it is the delivery's turn for all its keys. */
  function inTurn(keys: Set<string>, delivery: Delivery, work: () => Promise<Outcome>): Promise<Outcome> {
    if (keys.size === 0) return work();
    const { promise, resolve } = deferred<Outcome>();
    let waiting = keys.size;
    for (const key of keys) {
      const turn = order.run(key, delivery, () => {
        if (--waiting === 0) resolve(delivery.source.accepting ? work() : REQUEUED);
        return promise;
      });
      // If an earlier delivery of the key was requeued, this one is too, and the callback never runs.
      void Promise.resolve(turn).then(resolve);
    }
    return promise;
  }

  async function move(delivery: Delivery, partition: number, members?: Buffer): Promise<Outcome> {
    const { message } = delivery;
    const lifetime = Math.min(queueTtl, Number(message.properties.expiration ?? Infinity));
    const copy = routedCopy(message, {
      sequence: ++(sequences[partition] as number),
      redelivered: message.redelivered || undefined,
      expiresAt: lifetime < Infinity ? broker.clock.timeIn(lifetime) : undefined,
      members,
    });
    if (isIncomplete(copy))
      return failedForGood(invalidMessage('Its headers are too large to be copied to a partition.'));
    const moved = addressed({ exchange: '', routingKey: HelperName.partition(plan.queue, partition) }, copy);
    return keepTrying(delivery, state, async (): Promise<Outcome | Obstacle> => {
      const error = await send(moved, delivery);
      if (!error) return DONE;
      if (isRabbitError(error, 'INVALID_MESSAGE')) return failedForGood(error);
      // A partition that is full, or is electing a leader, needs only time.
      if (isRabbitError(error, 'NACKED', 'ABORTED')) return obstacle();
      // A deleted one is left to its consumer. Declaring it at once would make RabbitMQ 3 keep that consumer and never serve it.
      return obstacle(`a message cannot be moved to its partition. ${messageOf(error)}`);
    });
  }

  /** Once the delivery is lost, another router moves it and its successors. This copy must not follow those. */
  function send(message: AddressedMessage, { source }: Delivery): Promise<RabbitError | void> {
    const terms = { purpose: 'route', mandatory: true, signal: source.lost } as const;
    return broker.listenerPublisher.send(message, terms).catch((error: RabbitError) => error);
  }

  return (next) => (delivery) =>
    delivery.source.partition === undefined && !delivery.findings.fault
      ? whenLoopIsFree(() => sort(delivery, next))
      : next(delivery);
}
