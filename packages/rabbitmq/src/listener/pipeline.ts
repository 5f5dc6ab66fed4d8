import type { Broker } from '../broker/broker.js';
import type { Delivery } from '../delivery/delivery.js';
import { readKey } from '../delivery/key.js';
import type { ListenerState } from '../delivery/listener-state.js';
import type { Reporter } from '../delivery/reporter.js';
import { chain, type Handle, type Receive } from '../delivery/step.js';
import type { Gate } from '../delivery/gate/gate.js';
import { deduplicateBatches, retryLeftOut } from '../idempotency/deduplicate-batch-step.js';
import { deduplicate } from '../idempotency/deduplicate-step.js';
import { isPack } from '../message/pack.js';
import { restoreRequestId } from '../broker/request-id.js';
import type { BlockingMessages } from '../retry/blocking-messages.js';
import { brokerWait } from '../retry/broker-wait.js';
import { CrashGuard } from '../retry/crash-guard/guard.js';
import { CrashMarks } from '../retry/crash-guard/marks.js';
import { avoidDeliveryLimit } from '../retry/delivery-limit-step.js';
import { crashQueue } from '../retry/helper-queues.js';
import type { Parking } from '../retry/parking.js';
import { recovery, type Recover } from '../retry/recovery.js';
import { retry } from '../retry/retry-step.js';
import { applyQueueLimits, undoRouting } from './partitions/arrival-steps.js';
import { route } from './partitions/route-step.js';
import type { ListenerPlan } from './plan/plan.js';
import { Replier } from './steps/replier.js';
import { joinBatches } from './steps/batch.js';
import { chooseHandler } from './steps/choose.js';
import { keepOrder, usePermit, deferOpening } from './steps/gate.js';
import { awaitManualAck } from './steps/manual-ack.js';
import { observeAttempts } from './steps/observe.js';
import { open, opened } from './steps/open.js';
import { answerFailures, encodeResult, sendResult } from './steps/reply.js';
import { limitTime } from './steps/timeout.js';

/** What a container lends its pipeline. */
export interface PipelineParts {
  readonly plan: ListenerPlan;
  readonly broker: Broker;
  readonly gate: Gate;
  readonly state: ListenerState;
  readonly reporter: Reporter;
  readonly parking: Parking;
  readonly blockingMessages: BlockingMessages;
}

/** The steps that a delivery passes, outermost first. One that a listener does not use is not there. */
export function composePipeline(parts: PipelineParts): Receive {
  const { plan, broker, gate, state, reporter, parking, blockingMessages } = parts;
  const { options, endpoint, ordered, idempotent, queue, processors } = plan;
  const { clock, instrumentation, declarer } = broker;
  const { idempotencyStore: store, requestId } = broker.options;
  const idempotency = idempotent && store && { store, options: idempotent, state, reporter };
  const { afterReceivePostProcessors: afterReceive } = processors;
  const replier = new Replier(broker, endpoint, idempotent?.scope);
  const guard = plan.crashGuard
    ? new CrashGuard(new CrashMarks(broker, crashQueue(queue), reporter), state)
    : undefined;
  const waitInBroker =
    plan.retry.mode === 'stateful'
      ? brokerWait(broker, plan.dueQueue?.name ?? queue, processors, reporter)
      : undefined;
  const keyOf = typeof ordered === 'object' ? ordered.key : undefined;
  const isCostly = ({ message }: Delivery): boolean => !!keyOf || afterReceive.length > 0 || isPack(message);
  const trialOpen = (delivery: Delivery): void => {
    for (const it of [opened(delivery.with({}), afterReceive)].flat())
      if (keyOf) readKey(it, keyOf, 'ordered');
  };
  const consequence = ordered ? ', so that later messages now pass it' : '';
  const answerOrRecover = answerFailures(
    replier,
    reporter,
    recovery({ recoverer: plan.recoverer, parking, state, reporter, consequence }),
  );
  const recover: Recover = guard?.noteParked(answerOrRecover) ?? answerOrRecover;

  const eachAttempt = chain<Handle>(
    [
      instrumentation && observeAttempts(instrumentation, plan, broker.consuming),
      sendResult(replier, !!endpoint.sendTo, state, reporter),
      guard?.markCalls,
      idempotent && endpoint.sendTo && endpoint.choose && chooseHandler(endpoint.choose),
      idempotency && (options.batch ? retryLeftOut(state) : deduplicate(idempotency)),
      encodeResult(replier, !!endpoint.sendTo),
      options.ackMode === 'manual' && awaitManualAck,
      options.batch && endpoint.readMember && joinBatches({ read: endpoint.readMember, gate, clock }),
      idempotency && options.batch && deduplicateBatches(idempotency),
      usePermit,
      options.timeout !== undefined && limitTime(options.timeout),
    ],
    endpoint.invoke,
  );
  const attempts = retry(
    {
      policy: plan.retry,
      retriesRequests: !!plan.own.retry,
      advice: requestId ? [restoreRequestId(requestId), ...plan.advice] : plan.advice,
      gate,
      waitInBroker,
      blockingMessages: ordered ? blockingMessages : undefined,
      recover,
      reporter,
      clock,
    },
    eachAttempt,
  );
  return chain<Receive>(
    [
      plan.mayHavePartitions && undoRouting(reporter),
      plan.mayHaveDeliveryLimit &&
        avoidDeliveryLimit({
          found: () => declarer.actualArguments(queue),
          renew: waitInBroker,
          parking,
          reporter,
        }),
      guard?.detectSuspects(plan.keepsOrder, isCostly, trialOpen),
      keyOf && plan.partitions !== undefined && route(parts, keyOf, plan.partitions),
      deferOpening(gate, isCostly),
      open(afterReceive),
      plan.mayHavePartitions && applyQueueLimits(plan.definition, reporter, clock),
      plan.keepsOrder && keepOrder(gate, keyOf),
    ],
    attempts,
  );
}
