export interface OrderItem {
  sku: string;
  quantity: number;
  price: number;
}

export interface Order {
  /** Tells the messages of a run apart. */
  number: number;
  customerId: string;
  items: OrderItem[];
  note: string;
}

export type Body = 'order' | '10 KB' | '1 MB' | 'odd';

// Numbers of one width keep every body the same size.
const FIRST_NUMBER = 10_000_000;
const CUSTOMERS = Array.from({ length: 100 }, (_, i) => `c-${100 + i}`);

function orderOfSize(bytes: number, itemCount: number, rest?: object): Order {
  const items = Array.from({ length: itemCount }, (_, i) => ({
    sku: `SKU-${1000 + i}`,
    quantity: 1 + (i % 3),
    price: 19.99,
  }));
  const order = { number: FIRST_NUMBER, customerId: 'c-100', items, ...rest, note: '' };
  const room = bytes - Buffer.byteLength(JSON.stringify(order));
  // Counting, so that a long note compresses about as well as text does.
  for (let i = 0; order.note.length < room; i++) order.note += `${((i * 7919) % 46_649).toString(36)} `;
  return { ...order, note: Buffer.from(order.note).toString('utf8', 0, room) };
}

const nested = (depth: number): object =>
  depth === 0 ? { 終: '🐇' } : { größe: depth, inner: [nested(depth - 1)] };
const table = (size: number, key: string, value: string): Record<string, string> =>
  Object.fromEntries(Array.from({ length: size }, (_, i) => [`${key}${i}`, `${value} ${i}`]));

const TEMPLATES: Record<Body, () => Order> = {
  order: () =>
    orderOfSize(267, 2, {
      currency: 'EUR',
      placedAt: '2026-01-15T09:30:00.000Z',
      country: 'NL',
      express: false,
    }),
  '10 KB': () => orderOfSize(10_000, 20),
  '1 MB': () => orderOfSize(1_000_000, 200),
  odd: () => orderOfSize(8000, 2, { deep: nested(25), wide: table(150, 'поле', 'ünï 注文 🐇') }),
};

/** Makes the orders of a run, numbered from 0. Neighbours belong to different customers, of whom there are 100. */
export function orderMaker(body: Body): (index: number) => Order {
  const template = TEMPLATES[body]();
  return (index) => ({
    ...template,
    number: FIRST_NUMBER + index,
    customerId: CUSTOMERS[index % CUSTOMERS.length] as string,
  });
}

export const indexOf = (order: Order): number => order.number - FIRST_NUMBER;

export function headersOf(body: Body): Record<string, string> | undefined {
  return body === 'odd' ? table(30, 'x-tag-', 'wért') : undefined;
}
