// The order of hooks rests on members that Nest does not promise, so it is pinned on each version.
import { expect, it } from '@jest/globals';
import { Global, Injectable, Module, type Type } from '@nestjs/common';
import { Queue, RabbitHealth, RabbitListener, RabbitListenerRegistry, RabbitTemplate } from 'nestjs-warren';
import { boot, rabbit } from '../support.js';

const HOOKS = [
  'onModuleInit',
  'onApplicationBootstrap',
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
];
const PLACES = ['global', 'nested', 'imported', 'root'];

it.each(['first', 'last'])(
  'lets every hook send, and listens only between boot and destroy hooks, imported %s',
  async (order) => {
    const sent: string[] = [];
    const listeningIn: string[] = [];

    function hooks(place: string): Type {
      @Injectable()
      class Hooks {
        constructor(template: RabbitTemplate, registry: RabbitListenerRegistry) {
          for (const hook of HOOKS) {
            const run = async () => {
              await template.convertAndSend('', 'hooks', hook);
              sent.push(`${place} ${hook}`);
              if (registry.get('hooks')?.state !== 'stopped') listeningIn.push(`${place} ${hook}`);
            };
            Object.assign(this, { [hook]: run });
          }
        }
      }
      return Hooks;
    }
    @Injectable()
    class Listener {
      @RabbitListener({ id: 'hooks', queues: new Queue('hooks') })
      handle() {
        return 'listening';
      }
    }
    @Global()
    @Module({ providers: [hooks('global')] })
    class GlobalModule {}
    @Module({ providers: [hooks('nested')] })
    class NestedModule {}
    @Module({ imports: [NestedModule], providers: [hooks('imported'), Listener] })
    class ImportedModule {}

    const others = [GlobalModule, ImportedModule];
    const imports = order === 'first' ? [rabbit(), ...others] : [...others, rabbit()];
    const { call, close } = await boot({ imports, providers: [hooks('root')] });
    expect(await call('hooks', {})).toBe('listening');
    await close();

    expect(listeningIn).toEqual([]);
    expect(sent.sort()).toEqual(PLACES.flatMap((place) => HOOKS.map((hook) => `${place} ${hook}`)).sort());
  },
);

it('gives an indicator that fits the types of Terminus 11, which lack "degraded"', async () => {
  const { app } = await boot({ imports: [rabbit()] });
  const indicator: () => Promise<Record<string, { status: 'up' | 'down' }>> = () =>
    app.get(RabbitHealth).check();

  expect(await indicator()).toMatchObject({ rabbitmq: { status: 'up' } });
});
