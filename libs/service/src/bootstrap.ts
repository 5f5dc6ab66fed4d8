import { Logger, ValidationPipe, type INestApplication, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { ServiceConfig } from './config.js';

/** Validates requests, and serves Swagger at /docs. */
export function setUpHttp(app: INestApplication, name: string): void {
  app.useGlobalPipes(new ValidationPipe({ whitelist: true, forbidNonWhitelisted: true }));
  const about = new DocumentBuilder().setTitle(name).build();
  SwaggerModule.setup('docs', app, () => SwaggerModule.createDocument(app, about));
}

export async function runService(name: string, module: Type, defaultPort: number): Promise<void> {
  const app = await NestFactory.create(module);
  setUpHttp(app, name);
  // On SIGTERM, running handlers finish and their acks are sent before the process ends.
  app.enableShutdownHooks();

  const { host, port = defaultPort } = app.get(ServiceConfig);
  await app.listen(port, host);
  new Logger(name).log(`Listening on ${await app.getUrl()}`);
}
