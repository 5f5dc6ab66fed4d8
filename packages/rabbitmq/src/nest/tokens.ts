import { Inject, type Type } from '@nestjs/common';
import { RabbitAdmin } from '../admin/rabbit-admin.js';
import { RabbitTemplate } from '../template/rabbit-template.js';

/** The injection token of a connection's `RabbitTemplate`. */
export function getRabbitTemplateToken(name?: string): string | Type<RabbitTemplate> {
  return name === undefined ? RabbitTemplate : `nestjs-warren:template:${name}`;
}

/** The injection token of a connection's `RabbitAdmin`. */
export function getRabbitAdminToken(name?: string): string | Type<RabbitAdmin> {
  return name === undefined ? RabbitAdmin : `nestjs-warren:admin:${name}`;
}

/** Injects the `RabbitTemplate` of a named connection. */
export function InjectRabbitTemplate(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(getRabbitTemplateToken(name));
}

/** Injects the `RabbitAdmin` of a named connection. */
export function InjectRabbitAdmin(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(getRabbitAdminToken(name));
}
