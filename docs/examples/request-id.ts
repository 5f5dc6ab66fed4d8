import { ConsoleLogger, Module } from '@nestjs/common';
import { CLS_ID, ClsModule, ClsServiceManager } from 'nestjs-cls';
import { RabbitModule } from 'nestjs-warren';

const cls = ClsServiceManager.getClsService();

@Module({
  imports: [
    ClsModule.forRoot({ middleware: { mount: true, generateId: true } }),
    RabbitModule.forRoot({
      urls: process.env.RABBITMQ_URL,
      requestId: { get: () => cls.getId(), run: (id, work) => cls.runWith({ [CLS_ID]: id }, work) },
    }),
  ],
})
export class MessagingModule {}

// Use it with NestFactory.create(AppModule, { logger: new RequestIdLogger() }).
export class RequestIdLogger extends ConsoleLogger {
  protected override formatContext(context: string): string {
    return super.formatContext(context) + (cls.getId() ? `[${cls.getId()}] ` : '');
  }
}
