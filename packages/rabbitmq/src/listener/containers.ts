import type { Broker } from '../broker/broker.js';
import { contractIdentity } from '../contract/addressing.js';
import { invalidOptions, RabbitError } from '../support/errors.js';
import { ignore } from '../support/maybe-promise.js';
import { endsWithin } from '../support/time.js';
import { identityOf } from '../topology/topology.js';
import { ListenerContainer } from './container.js';
import { contractsOf } from './plan/contract-bindings.js';
import type { Endpoint } from './endpoint/endpoint.js';
import type { LayeredListener } from './plan/layers.js';
import { planListener, type ListenerPlan, type PlanningContext } from './plan/plan.js';

/** All the listeners of an app, and their common start and stop. */
export class Containers {
  phase: 'booting' | 'running' | 'closed' = 'booting';
  private readonly byId = new Map<string, ListenerContainer>();

  constructor(private readonly providerOf: PlanningContext['providerOf']) {}

  /** The listener's declarables must be in the broker's topology by now. */
  add(listener: LayeredListener, endpoint: Endpoint, broker: Broker): ListenerContainer {
    const plan = planListener(listener, endpoint, {
      definition: broker.topology.queue(listener.queue),
      declare: broker.options.declare,
      idempotencyStore: broker.options.idempotencyStore,
      template: broker.options.template,
      providerOf: this.providerOf,
    });
    if (this.byId.has(plan.id))
      throw invalidOptions(
        `Two listeners have the id "${plan.id}". Give each its own, or list their class in the providers of one module only.`,
      );
    for (const other of this.all()) if (other.broker === broker) assertNotSplit(other.plan, plan);
    const container = new ListenerContainer(plan, broker);
    this.byId.set(plan.id, container);
    return container;
  }

  remove({ plan }: ListenerContainer): void {
    this.byId.delete(plan.id);
  }

  all(): ListenerContainer[] {
    return [...this.byId.values()];
  }

  /** By full id, or by the id that was given to a listener on several queues. */
  find(id: string): ListenerContainer[] {
    return this.all().filter(({ plan }) => plan.id === id || plan.group === id);
  }

  /** Waits until it consumes, unless its broker starts in the background. A lasting fault leaves it stopped. */
  async start(container: ListenerContainer): Promise<void> {
    if (this.phase === 'closed')
      throw new RabbitError('CLOSED', 'The application is closing, so no listener may start.');
    const { startup, startupTimeout } = container.broker.options;
    const started = container.start();
    if (startup === 'background' && !container.broker.canConsume) return void started.catch(ignore);
    if (!(await endsWithin(startupTimeout, started))) {
      const { id, reason = container.broker.whyUnavailable() } = container.state.status;
      throw new RabbitError(
        'CONNECTION_FAILED',
        `The listener ${id} did not start within ${startupTimeout} ms: ${reason}`,
      );
    }
    try {
      await started;
    } catch (error) {
      await container.stop();
      throw error;
    }
  }

  async startAll(): Promise<void> {
    this.phase = 'running';
    const automatic = this.all().filter(({ plan }) => plan.options.autoStartup !== false);
    await Promise.all(
      automatic.map(async (it) => {
        if (it.broker.options.startup === 'wait') await this.start(it);
        else it.start().catch(ignore);
      }),
    );
  }

  async stopAll(): Promise<void> {
    this.phase = 'closed';
    await Promise.all(this.all().map((container) => container.stop()));
  }
}

/** Bindings belong to the queue and not to the listener, so each would get some of the other's messages. */
function assertNotSplit(a: ListenerPlan, b: ListenerPlan): void {
  if (a.queue !== b.queue) return;
  const differ = (list: (plan: ListenerPlan) => string[]): boolean => {
    const [ofA, ofB] = [list(a).sort().join(), list(b).sort().join()];
    return ofA !== '' && ofB !== '' && ofA !== ofB;
  };
  if (differ(({ options }) => contractsOf(options).map(contractIdentity))) {
    throw invalidOptions(
      `${a.id} and ${b.id} have different contracts, but would get the messages of "${a.queue}" by turns. ` +
        'Use one class-level @RabbitListener with a @RabbitHandler({ contract }) for each.',
    );
  }
  if (!differ(({ bindings }) => bindings.map(identityOf))) return;
  throw invalidOptions(
    `${a.id} and ${b.id} bind "${a.queue}" differently, but would get its messages by turns, whatever their keys. ` +
      'Give each a queue of its own, or use one class-level @RabbitListener with a @RabbitHandler({ key }) for each.',
  );
}
