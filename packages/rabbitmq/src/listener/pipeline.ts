import type { Reporter } from '../delivery/reporter.js';
import type { Handle, Step } from '../delivery/step.js';
import { deduplicate } from '../idempotency/deduplicate-step.js';
import { brokerWait } from '../retry/broker-wait.js';
import { guardAgainstCrashes } from '../retry/crash-guard-step.js';
import type { Parking } from '../retry/parking.js';
import { recovery } from '../retry/recovery.js';
import { retry } from '../retry/retry-step.js';
import type { Broker } from '../broker/broker.js';
import type { ListenerPlan } from './plan.js';
import { Replier } from './replier.js';
import { gatherBatches } from './steps/batch.js';
import { holdClock } from './steps/hold-clock.js';
import { limit } from './steps/limit.js';
import { awaitManualAck } from './steps/manual-ack.js';
import { observeAttempts } from './steps/observe.js';
import { keepOrder } from './steps/order.js';
import { answerFailures, encodeResult, sendResult } from './steps/reply.js';
import { limitTime } from './steps/timeout.js';
import { open } from './steps/open.js';

/** The steps that a delivery passes, outermost first. One that a listener does not use is not there. */
export function composePipeline(
  plan: ListenerPlan,
  broker: Broker,
  parking: Parking,
  reporter: Reporter,
): Handle {
  const { options, endpoint, ordered, idempotent, queue } = plan;
  const { clock, instrumentation } = broker;
  const { idempotencyStore, declare, template } = broker.options;
  const replier = new Replier(broker, endpoint);
  const virtualTime = clock.hold && holdClock(clock);
  const manual = options.ackMode === 'manual';
  // A slot is held through retry waits, unless that would hold up other keys or the delivery outlives its call.
  const slot = manual || options.batch ? 'call' : ordered ? 'attempt' : 'delivery';

  const steps: (Step | false | undefined)[] = [
    open(options.afterReceivePostProcessors ?? template.afterReceivePostProcessors),
    ordered && keepOrder(ordered === true ? undefined : ordered.key),
    slot === 'delivery' && limit(plan.concurrency),
    retry({
      policy: plan.retry,
      retriesRequests: !!plan.own.retry,
      waitInBroker: plan.retry.mode === 'stateful' ? brokerWait(broker, queue, reporter) : undefined,
      recover: answerFailures(replier, reporter, recovery(plan.recoverer, parking, reporter)),
      reporter,
      clock,
    }),
    slot === 'attempt' && limit(plan.concurrency),
    instrumentation && observeAttempts(instrumentation, reporter.listener),
    sendResult(replier, !!endpoint.sendTo, reporter),
    declare && !plan.definition?.exclusive && guardAgainstCrashes(broker, queue),
    !options.batch && virtualTime,
    idempotent && idempotencyStore && deduplicate(idempotencyStore, idempotent, reporter),
    encodeResult(replier, !!endpoint.sendTo),
    manual && awaitManualAck(),
    options.batch && endpoint.readMember && gatherBatches(options.batch, endpoint.readMember, clock),
    options.batch && virtualTime,
    slot === 'call' && limit(plan.concurrency),
    options.timeout !== undefined && limitTime(options.timeout),
  ];
  return steps.reduceRight<Handle>((next, step) => (step ? step(next) : next), endpoint.invoke);
}
