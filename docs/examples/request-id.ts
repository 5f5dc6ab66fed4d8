import { ConsoleLogger, Module } from '@nestjs/common';
import { CLS_ID, ClsModule, ClsServiceManager } from 'nestjs-cls';
import { printable, RabbitModule, type AdviceFunction, type MessagePostProcessor } from 'nestjs-warren';

const cls = ClsServiceManager.getClsService();

const sendRequestId: MessagePostProcessor = {
  postProcessMessage: ({ body, properties }) => ({
    body,
    properties: { ...properties, headers: { 'x-request-id': cls.getId(), ...properties.headers } },
  }),
};

const restoreRequestId: AdviceFunction = ({ headers }, proceed) =>
  cls.runWith({ [CLS_ID]: headers['x-request-id'] }, proceed);

@Module({
  imports: [
    ClsModule.forRoot({ middleware: { mount: true, generateId: true } }),
    RabbitModule.forRoot({
      urls: process.env.RABBITMQ_URL,
      template: { beforeSendPostProcessors: [sendRequestId] },
      listenerDefaults: { adviceChain: [restoreRequestId] },
    }),
  ],
})
export class MessagingModule {}

// Use it with NestFactory.create(AppModule, { logger: new RequestIdLogger() }).
export class RequestIdLogger extends ConsoleLogger {
  protected override formatContext(context: string): string {
    const id: unknown = cls.getId();
    return super.formatContext(context) + (typeof id === 'string' ? `[${printable(id)}] ` : '');
  }
}
