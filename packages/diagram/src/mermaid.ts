import { printable } from 'nestjs-warren';
import type { Graph, GraphEdge, GraphNode } from './graph.js';

const SHAPES: Record<GraphNode['kind'], [string, string]> = {
  exchange: ['{{', '}}'],
  queue: ['[(', ')]'],
  listener: ['([', '])'],
};
const ARROWS: Record<GraphEdge['kind'], string> = { route: '-->', delivery: '==>', failure: '-.->' };

/** Whatever Mermaid, Markdown or HTML could take for syntax. */
const SYNTAX = new RegExp(
  [
    /[^\p{L}\p{N} .,/()=_-]/u,
    // Emphasis, a list, a rule, an indent.
    /(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|^[-= ]|(?<=^\d+)[.)]/u,
    // A link, and a statement that Mermaid finds even inside quotes.
    /(?<=www)\.|(?<=direction) /u,
  ]
    .map(({ source }) => source)
    .join('|'),
  'giu',
);

/** Mermaid's own marks for entities, which it finds even when they are escaped. A word joiner parts them. */
const ENTITY_MARKS = /\uFB02(?=°)|¶(?=ß)/g;

const escape = (text: string): string =>
  printable(text)
    .replace(ENTITY_MARKS, '$&\u2060')
    .replace(SYNTAX, (it) => `#${it.codePointAt(0)};`);

const quote = (lines: string[]): string => `"${lines.map(escape).join('<br/>')}"`;

/** Names appear only in labels; ids are numbered. */
export function toMermaid({ nodes, edges }: Graph): string {
  const ids = new Map(nodes.map((node, index) => [node, `${node.kind[0]}${index + 1}`]));
  const declare = (node: GraphNode): string => {
    const [open, close] = SHAPES[node.kind];
    return `${ids.get(node)}${open}${quote([node.name, ...[...node.notes].sort()])}${close}`;
  };
  const boxes = [...new Set(nodes.map(({ connection }) => connection))].flatMap((connection, index) => {
    const members = nodes.filter((node) => node.connection === connection).map(declare);
    if (connection === undefined) return members;
    return [`subgraph c${index + 1}[${quote([connection])}]`, ...members.map(indent), 'end'];
  });
  const arrows = edges.map(({ from, to, kind, labels }) => {
    const label = labels.size > 0 ? `|${quote([...labels].sort())}|` : '';
    return `${ids.get(from)} ${ARROWS[kind]}${label} ${ids.get(to)}`;
  });
  return ['flowchart LR', ...[...boxes, ...arrows].map(indent), ''].join('\n');
}

function indent(line: string): string {
  return `  ${line}`;
}
