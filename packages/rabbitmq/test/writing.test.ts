import 'reflect-metadata';
import { expect, it, jest } from '@jest/globals';
import { Exclude, Expose, instanceToPlain, plainToInstance, Transform, Type } from 'class-transformer';
import fc from 'fast-check';
import { JsonMessageConverter, Queue } from 'nestjs-warren';
import { useHarness } from './support/harness.js';

const h = useHarness();

class Decimal {
  readonly d = [12, 5_000_000];
  toJSON() {
    return '12.5';
  }
}

class Card {
  last4 = '4242';
  @Exclude() number = '4242424242424242';
}

async function written(payload: unknown) {
  const { template } = await h.boot([new Queue('work')]);
  await template.convertAndSend('', 'work', payload);
  return (await h.take('work')).content.toString();
}

it('writes each value as it writes itself, wherever it stands', async () => {
  class Invoice {
    @Expose({ name: 'total_due' }) total = new Decimal();
    @Type(() => Decimal) typed = new Decimal();
    byLine = new Map([[1, new Decimal()]]);
    rates = new Set([new Decimal()]);
    issuer = new URL('https://bank.example/');
    id = 2n ** 64n;
    plain = { constructor: 'Ferrari', list: [undefined, 1n] };
  }

  expect(await written([new Invoice()])).toBe(
    '[{"total_due":"12.5","typed":"12.5","byLine":{"1":"12.5"},"rates":["12.5"],"issuer":"https://bank.example/",' +
      '"id":18446744073709551616,"plain":{"constructor":"Ferrari","list":[null,1]}}]',
  );
});

it('leaves out @Exclude fields at any depth, by the declared class and by the actual one', async () => {
  class VirtualCard extends Card {
    @Exclude() code = '123';
  }
  class Wallet {
    @Type(() => Card) cards = [{ last4: '4242', number: '1' }, new VirtualCard()];
    spare = { toJSON: () => new Map([['a', new Card()]]) };
    @Exclude() owner: unknown = this;
  }

  expect(await written({ wallet: new Wallet() })).toBe(
    '{"wallet":{"cards":[{"last4":"4242"},{"last4":"4242"}],"spare":{"a":{"last4":"4242"}}}}',
  );
});

it('keeps to @Exclude through a toJSON() that spreads, and to the mask of a subclass', async () => {
  class Spreading extends Card {
    toJSON() {
      return Object.assign({}, this, { added: 1 });
    }
  }
  class Masked extends Card {
    @Transform(() => '****') override last4 = '4242';
  }
  class Wallet {
    @Type(() => Card) cards = [new Spreading(), new Masked()];
  }

  expect(await written(new Wallet())).toBe('{"cards":[{"last4":"4242","added":1},{"last4":"****"}]}');
});

it('calls nothing in a payload, and changes nothing in it', async () => {
  const called = jest.fn();
  const subTypes = [{ name: 'card', value: Card }];
  class Subscription {
    cancel = called;
    hooks = { onEnd: called };
    @Type(() => Object, { discriminator: { property: 'kind', subTypes } }) method = Object.freeze(new Card());
  }

  expect(await written(Object.freeze(new Subscription()))).toBe(
    '{"hooks":{},"method":{"last4":"4242","kind":"card"}}',
  );
  expect(called).not.toHaveBeenCalled();
});

it('refuses what JSON would damage, and names its path', async () => {
  class Clashing {
    id = 1;
    @Expose({ name: 'id' }) uuid = 2;
  }
  class Money {
    readonly #cents = 5;
    format() {
      return `${this.#cents}`;
    }
  }
  const { template } = await h.boot([new Queue('work')]);
  const refused: [unknown, string][] = [
    [Object.assign(new TypeError('no'), { code: 1 }), 'TypeError'],
    [new ArrayBuffer(1), 'ArrayBuffer'],
    [new Blob(['a']), 'Blob'],
    [new Uint8Array(1), 'Uint8Array'],
    [/a/, 'RegExp'],
    [new WeakMap(), 'WeakMap'],
    [new Money(), 'Money'],
    [new Map([[{}, 1]]), 'Map whose keys'],
    [
      new Map<unknown, number>([
        [1, 1],
        ['1', 2],
      ]),
      'Map whose keys',
    ],
    [new Date(NaN), 'invalid date'],
    [Promise.resolve(), 'promise'],
    [Symbol('a'), 'symbol'],
    [() => {}, 'function'],
    [Infinity, 'Infinity'],
    [new Clashing(), 'two fields'],
  ];

  for (const [value, cause] of refused) {
    await expect(
      template.convertAndSend('', 'work', { order: Object.assign(new Card(), { lines: [1, value] }) }),
    ).rejects.toMatchObject({
      code: 'INVALID_MESSAGE',
      message: expect.stringMatching(new RegExp(`at order\\.lines\\[1\\]: .*${cause}`)),
    });
  }
  await expect(template.convertAndSend('', 'work', '🐇'.slice(0, 1))).rejects.toThrow('surrogate pair');
  for (const value of [new Error('no'), new Date(NaN), '🐇'.slice(0, 1), 2n ** 63n]) {
    await expect(template.convertAndSend('', 'work', 1, { headers: { bad: value } })).rejects.toThrow(
      '"bad" holds',
    );
  }
  expect(await h.depth('work')).toBe(0);
});

it("follows class-transformer's decorators as class-transformer does, both ways", () => {
  class Part {
    @Type(() => Date) made?: Date;
    @Exclude() secret?: unknown;
  }
  @Exclude()
  class Summary {
    @Expose() id?: unknown;
    @Expose({ name: 'n' }) name?: unknown;
  }
  class Gear extends Part {}
  class Base {
    @Transform(({ value }) => `${value}!`) @Transform(({ value, key }) => `${key}=${value}`) loud?: string;
    @Exclude({ toPlainOnly: true }) password?: unknown;
  }
  class Machine extends Base {
    size = 3;
    @Expose({ name: 'serial_no' }) serial?: unknown;
    @Expose({ groups: ['admin'] }) cost?: unknown;
    @Exclude({ toClassOnly: true }) computed?: unknown;
    @Type(() => Number) count?: number;
    @Type(() => String) tags?: string[];
    @Type(() => Part) parts?: Part[];
    @Type(() => Part) byName?: Map<string, Part>;
    @Type(() => Part) spares?: Set<Part>;
    @Type(() => Summary) summary?: Summary;
    @Type(() => Part, { discriminator: { property: 'kind', subTypes: [{ name: 'gear', value: Gear }] } })
    main?: Part[];
    @Transform(({ obj }) => obj.count, { toClassOnly: true }) copy?: unknown;
    @Expose() get double() {
      return 2 * this.size;
    }
    @Expose() describe() {
      return 'a machine';
    }
  }
  const some = <T extends object>(model: T) =>
    fc.record(model as any, { requiredKeys: [], noNullPrototype: true });
  const any = fc.constantFrom(1, 'a', null, [1], { b: 2 });
  const part = some({ made: fc.constantFrom(0, '2027-01-02', null), secret: any, other: any });
  const data = some({
    ...Object.fromEntries(
      [
        'loud',
        'password',
        'size',
        'serial_no',
        'cost',
        'computed',
        'copy',
        'double',
        'describe',
        'other',
      ].map((it) => [it, fc.constantFrom(1, 2)]),
    ),
    count: fc.constantFrom('5', 5, null),
    tags: fc.array(fc.constantFrom(1, 'a')),
    parts: fc.oneof(fc.array(part), fc.constant(null)),
    byName: some({ a: part }),
    spares: fc.array(part),
    summary: some({ id: any, n: any, name: any, other: any }),
    main: fc.array(part.map((it) => ({ ...it, kind: 'gear' }))),
  });
  const converter = new JsonMessageConverter({ typeIds: { machine: Machine } });
  const properties = { contentType: 'application/json', headers: { __TypeId__: 'machine' } };

  fc.assert(
    fc.property(data, (plain) => {
      const json = JSON.stringify(plain);
      const ours = converter.fromMessage({ body: Buffer.from(json), properties });
      const theirs = plainToInstance(Machine, JSON.parse(json));
      expect(ours).toStrictEqual(theirs);
      expect(JSON.parse(converter.toMessage(ours).body.toString())).toEqual(
        JSON.parse(JSON.stringify(instanceToPlain(theirs))),
      );
    }),
    { seed: 20_270_102, numRuns: 300 },
  );
});

const json = (payload: unknown) => new JsonMessageConverter().toMessage(payload).body.toString();

it('writes plain data and a subclass as the subtype that they stand for', () => {
  const subTypes = [{ name: 'card', value: Card }];
  class Wallet {
    @Type(() => Object, { discriminator: { property: 'kind', subTypes } })
    methods = [{ last4: '4242', number: '1', kind: 'card' }, new (class extends Card {})()];
  }

  expect(JSON.parse(json(new Wallet())).methods).toEqual(Array(2).fill({ last4: '4242', kind: 'card' }));
});

it('neither rounds nor garbles an object for @Type', () => {
  const decimal = (digits: string) => Object.assign(new Decimal(), { toString: () => digits });
  class Invoice {
    @Type(() => Number) total = decimal('12.5');
    @Type(() => String) notes = [{ a: 1 }, new Card()];
  }

  expect(json(new Invoice())).toBe('{"total":12.5,"notes":[{"a":1},{"last4":"4242"}]}');
  expect(() => json(Object.assign(new Invoice(), { total: decimal('12345678901234567.89') }))).toThrow(
    /at total: .*would round/,
  );
});
