import { resolveOptions, type RabbitModuleOptions } from './options/module-options.js';
import { invalidOptions } from '../support/errors.js';
import { Broker, type AppServices } from './broker.js';

/** An app's brokers, one for each `RabbitModule`, by name. */
export class Brokers {
  private readonly byName = new Map<string | undefined, Broker>();

  constructor(private readonly services: AppServices) {}

  add(options: RabbitModuleOptions): Broker {
    const adapted = this.services.driver.adaptOptions?.(options) ?? options;
    const broker = new Broker(resolveOptions(adapted), this.services);
    const { name } = broker.options;
    if (this.byName.has(name)) {
      throw invalidOptions(
        `RabbitModule is imported twice ${name ? `with the name "${name}"` : 'without a name'}. It is global: import it once for each broker.`,
      );
    }
    this.byName.set(name, broker);
    return broker;
  }

  /** `user` is who asks, for the error. */
  get(name: string | undefined, user: string): Broker {
    const broker = this.byName.get(name);
    if (broker) return broker;
    throw invalidOptions(
      name === undefined
        ? `${user} needs a "connection" option, since every RabbitModule here has a name.`
        : `${user} uses the connection "${name}", but no RabbitModule has that name.`,
    );
  }

  all(): Broker[] {
    return [...this.byName.values()];
  }
}
