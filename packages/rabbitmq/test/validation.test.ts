import 'reflect-metadata';
import { expect, it, jest } from '@jest/globals';
import { plainToInstance, Type } from 'class-transformer';
import * as rules from 'class-validator';
import fc from 'fast-check';
import { loadValidator } from '../src/message/payload/class-validator.js';
import { bindPayload } from '../src/message/payload/payload-binding.js';

await loadValidator();
const accepts = async (value: unknown, type: any) => {
  try {
    return !!(await bindPayload(value, { type }));
  } catch {
    return false;
  }
};

it('accepts exactly the payloads that class-validator accepts', async () => {
  class Line {
    @rules.IsInt() @rules.Min(1) quantity!: number;
  }
  class Base {
    @rules.IsDefined() id!: unknown;
    @rules.IsString() size!: unknown;
  }
  class Order extends Base {
    @rules.IsInt() override size: unknown = 1;
    @rules.IsOptional() @rules.MaxLength(2, { each: true }) tags?: string[];
    @rules.ValidateIf((it) => it.id === 1) @rules.IsNotEmpty({ groups: ['create'] }) note?: string;
    @rules.ValidateNested() @Type(() => Line) lines?: Line[];
    @rules.ValidateNested() @Type(() => Line) byName?: Map<string, Line>;
    @rules.IsOptional() @rules.IsInt({ each: true }) @Type(() => Object) codes?: Set<number>;
    @rules.Allow() free?: unknown;
  }
  const usually = (good: fc.Arbitrary<unknown>) =>
    fc.oneof(
      { arbitrary: good, weight: 12 },
      { arbitrary: fc.constantFrom(undefined, null, 0, '', 'abc', ['abc'], {}, [null]), weight: 1 },
    );
  const line = usually(fc.record({ quantity: usually(fc.constant(1)) }));
  const order = fc.record({
    id: usually(fc.constantFrom(1, 2)),
    size: usually(fc.constant(5)),
    tags: usually(fc.constantFrom(['a'], 'a')),
    note: usually(fc.constant('a')),
    lines: usually(
      fc.oneof(line, fc.array(fc.oneof(line, fc.array(line, { maxLength: 1 })), { maxLength: 2 })),
    ),
    byName: fc.oneof(fc.constant(undefined), fc.record({ a: line })),
    codes: usually(fc.constantFrom(undefined, [1])),
  });
  const verdicts = new Set();

  await fc.assert(
    fc.asyncProperty(
      order.map((it) => JSON.stringify(it)),
      async (json) => {
        const errors = await rules.validate(plainToInstance(Order, JSON.parse(json)), {
          forbidUnknownValues: false,
        });
        expect(await accepts(JSON.parse(json), Order)).toBe(errors.length === 0);
        verdicts.add(errors.length === 0);
      },
    ),
    { seed: 20_270_102, numRuns: 2000 },
  );

  expect(verdicts.size).toBe(2);
});

it("runs a rule of the user's once, and waits for it", async () => {
  const validate = jest.fn(async (value: unknown) => value === 'known');
  class Order {
    @rules.ValidateBy({ name: 'isCustomer', validator: { validate } }) customer!: string;
  }

  expect([await accepts({ customer: 'known' }, Order), await accepts({ customer: 'x' }, Order)]).toEqual([
    true,
    false,
  ]);
  expect(validate).toHaveBeenCalledTimes(2);
});
