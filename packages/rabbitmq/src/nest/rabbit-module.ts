import {
  ConfigurableModuleBuilder,
  Global,
  Inject,
  Module,
  Optional,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
} from '@nestjs/common';
import { RabbitAdmin } from '../admin/rabbit-admin.js';
import { Broker } from '../broker/broker.js';
import { Delays } from '../template/delay/delays.js';
import type { RabbitModuleOptions } from '../broker/options/module-options.js';
import { invalidOptions } from '../support/errors.js';
import { RabbitTemplate } from '../template/rabbit-template.js';
import { RabbitApplication } from './application.js';
import { RabbitCoreModule } from './core-module.js';
import { offerInjectables, sharedByCopies } from './injectables.js';
import { getRabbitAdminToken, getRabbitTemplateToken } from './tokens.js';

/** The options of `forRootAsync`. A `useClass` or `useExisting` provider has a `createRabbitOptions()` method. */
export interface RabbitModuleAsyncOptions extends ConfigurableModuleAsyncOptions<
  RabbitModuleOptions,
  'createRabbitOptions'
> {
  /** Here and not in the factory's result, since injection tokens are made from it. */
  name?: string;
}

const OPTIONS = 'nestjs-warren:options';

const { ConfigurableModuleClass: Configurable } = new ConfigurableModuleBuilder<RabbitModuleOptions>({
  optionsInjectionToken: OPTIONS,
})
  .setFactoryMethodName('createRabbitOptions')
  .build();

/** Has the unnamed connection's template and admin under the classes of other copies of this package. */
@Global()
@Module({})
class RabbitAliasesModule {}

offerInjectables(RabbitAliasesModule, { RabbitTemplate, RabbitAdmin });

/** Connects the app to RabbitMQ. It is global: import it once for each broker. */
@Module({})
export class RabbitModule {
  /** @internal */
  constructor(@Optional() @Inject(RabbitApplication) application?: unknown) {
    if (!application)
      throw invalidOptions('Import RabbitModule.forRoot({ urls }) once, not RabbitModule alone.');
  }

  static forRoot(options: RabbitModuleOptions): DynamicModule {
    return RabbitModule.forRootAsync({ name: options?.name, useFactory: () => options });
  }

  static forRootAsync({ name, ...source }: RabbitModuleAsyncOptions): DynamicModule {
    // An app has one core, even if a library adds its connection through another copy of this package.
    const first = sharedByCopies('RabbitModule', RabbitModule);
    if (first !== RabbitModule) return first.forRootAsync({ name, ...source });

    const { imports = [], providers = [] } = Configurable.registerAsync(source);
    const [template, admin] = [getRabbitTemplateToken(name), getRabbitAdminToken(name)];
    const createBroker = (
      options: RabbitModuleOptions | undefined,
      { brokers }: RabbitApplication,
    ): Broker => {
      if ((options?.name ?? name) !== name)
        throw invalidOptions('Give "name" to forRootAsync itself, beside useFactory.');
      return brokers.add({ urls: undefined, ...options, name });
    };
    const createTemplate = (broker: Broker, { containers }: RabbitApplication): RabbitTemplate =>
      new RabbitTemplate(broker, new Delays(broker, containers));
    const createAdmin = (broker: Broker, { adminOf }: RabbitApplication): RabbitAdmin => adminOf(broker);
    return {
      module: RabbitModule,
      global: true,
      imports: [...imports, RabbitCoreModule, ...(name === undefined ? [RabbitAliasesModule] : [])],
      providers: [
        ...providers,
        { provide: Broker, useFactory: createBroker, inject: [OPTIONS, RabbitApplication] },
        { provide: template, useFactory: createTemplate, inject: [Broker, RabbitApplication] },
        { provide: admin, useFactory: createAdmin, inject: [Broker, RabbitApplication] },
      ],
      exports: [template, admin],
    };
  }
}
