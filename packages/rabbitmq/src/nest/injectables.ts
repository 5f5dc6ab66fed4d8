import 'reflect-metadata';
import { forwardRef, Module, type Type } from '@nestjs/common';
import { invalidOptions } from '../support/errors.js';

/**
 * The value that all copies of this package have under `name`: `import` and `require` each load a copy.
 * It is kept on an export of Nest's, so that a test runner that loads Nest afresh starts afresh here too.
 */
export function sharedByCopies<T>(name: string, initial: T): T {
  const key = `nestjs-warren:shared:${name}`;
  if (!Reflect.hasOwnMetadata(key, Module)) Reflect.defineMetadata(key, initial, Module);
  return Reflect.getOwnMetadata(key, Module) as T;
}

/**
 * Marks classes that an app injects but never creates. `module`, in which they can be injected, also exports each
 * under the class of every other copy, even one that loads later.
 */
export function offerInjectables(
  module: Type,
  types: Record<string, Type>,
  providedBy = 'RabbitModule.forRoot()',
): void {
  for (const [name, type] of Object.entries(types)) {
    const copies = sharedByCopies<{ module: Type; type: Type }[]>(name, []);
    for (const other of copies) {
      addAlias(module, other.type, type);
      addAlias(other.module, type, other.type);
    }
    copies.push({ module, type });

    // Nest follows this reference only if it is about to call the constructor itself.
    const refusal = forwardRef(() => {
      throw invalidOptions(`Remove ${name} from "providers": importing ${providedBy} provides it.`);
    });
    Reflect.defineMetadata('design:paramtypes', [refusal], type);
  }
}

function addAlias(module: Type, provide: Type, useExisting: Type): void {
  const listed = (key: string): Type[] => (Reflect.getMetadata(key, module) ?? []) as Type[];
  Module({
    providers: [...listed('providers'), { provide, useExisting }],
    exports: [...listed('exports'), provide],
  })(module);
}
