import { ValidationPipe, type PipeTransform, type Type } from '@nestjs/common';

/** The members that `ValidationPipe` offers its subclasses. */
interface Pipe extends PipeTransform {
  isTransformEnabled: boolean;
  transformOptions?: object;
  expectedType?: Type;
  validate(instance: unknown, options: unknown): unknown;
}

const isValidationPipe = (pipe: PipeTransform): pipe is Pipe => pipe instanceof ValidationPipe;

const isSubclass = (pipe: Pipe): boolean => pipe.constructor !== ValidationPipe;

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
    (it) => isValidationPipe(it) && (isSubclass(it) ? it.isTransformEnabled : it.transformOptions),
  );
  const adapt = (pipe: Pipe): PipeTransform =>
    convertsItsOwnWay ? withMembers(pipe, { isTransformEnabled: true }) : onlyValidating(pipe, decoded);
  return {
    // A subclass may have private fields, which an object derived from it would lack.
    pipes: pipes.map((it) => (isValidationPipe(it) && !isSubclass(it) ? adapt(it) : it)),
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
      const validate: Pipe['validate'] = (_, options) => pipe.validate(instance, options);
      await withMembers(pipe, { validate, isTransformEnabled: true }).transform(decoded, metadata);
      return instance;
    },
  };
}
