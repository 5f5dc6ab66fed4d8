import { ValidationPipe, type PipeTransform, type Type } from '@nestjs/common';
import { removeInheritedKeys } from '../message/payload/instances.js';

/** The members that `ValidationPipe` offers its subclasses. */
interface Pipe extends PipeTransform {
  isTransformEnabled: boolean;
  transformOptions?: object;
  expectedType?: Type;
  validate(instance: unknown, options: unknown): unknown;
}

const isValidationPipe = (pipe: PipeTransform): pipe is Pipe => pipe instanceof ValidationPipe;

const METHODS = Object.getOwnPropertyNames(ValidationPipe.prototype).filter((it) => it !== 'constructor');

/** False for a subclass that only passes options. */
const overridesMethods = (pipe: Pipe): boolean =>
  METHODS.some((it) => Reflect.get(pipe, it) !== Reflect.get(ValidationPipe.prototype, it));

const withMembers = (pipe: Pipe, members: object): Pipe =>
  Object.assign(Object.create(pipe) as Pipe, members);

/**
 * A `ValidationPipe` converts whatever it gets, so `instance` would pass each `@Transform` a second time. This gives
 * the pipes, and the value to start them with, such that the handler's payload is converted once.
 */
export function convertingOnce(
  pipes: PipeTransform[],
  decoded: unknown,
  instance: unknown,
): { pipes: PipeTransform[]; value: unknown } {
  const convertsItsOwnWay = pipes.some(
    (it) => isValidationPipe(it) && (overridesMethods(it) ? it.isTransformEnabled : it.transformOptions),
  );
  const adapt = (pipe: Pipe): PipeTransform =>
    convertsItsOwnWay ? withMembers(pipe, { isTransformEnabled: true }) : onlyValidating(pipe, decoded);
  return {
    // A subclass's methods may use private fields, which an object derived from it would lack.
    pipes: pipes.map((it) => (isValidationPipe(it) && !overridesMethods(it) ? adapt(it) : it)),
    value: convertsItsOwnWay ? decoded : instance,
  };
}

/** Applies the pipe's rules and whitelist to the instance itself, and drops what the pipe makes of `decoded`. */
function onlyValidating(pipe: Pipe, decoded: unknown): PipeTransform {
  return {
    async transform(instance: unknown, metadata): Promise<unknown> {
      // An earlier pipe may have replaced the instance.
      if (!(instance instanceof ((pipe.expectedType ?? metadata.metatype) as Type)))
        return pipe.transform(instance, metadata);
      removeInheritedKeys(instance as object);
      const validate: Pipe['validate'] = (_, options) => pipe.validate(instance, options);
      await withMembers(pipe, { validate, isTransformEnabled: true }).transform(decoded, metadata);
      return instance;
    },
  };
}
