import type { RabbitError } from 'nestjs-warren';
import { invalidOptions } from '../../../rabbitmq/src/internal.js';

const ENDING_WORD = /commit|end|abort|rollback|prepare/i;

const ENDING_STATEMENT =
  /(?:^|;)\s*(commit|end|abort|prepare\s+transaction|rollback(?!\s+(?:work\s+|transaction\s+)?to\b))\b/i;

/** The statements in such a function's body end with a semicolon, and the body with END. */
const FUNCTION_BODY = /\bbegin\s+atomic\b(?:\s*end\b|.*?(?:;\s*end\b|$))/gis;

/**
 * Quoted text, a line comment, the start of an escape string or a block comment, or a word, which may contain a
 * dollar sign. The flag `u`, or a repeated group, would overflow the stack on a long string.
 */
const TOKEN =
  /[eE]'|'[^']*'?|"[^"]*"?|(\$(?:[a-zA-Z_\x80-\uffff][\w\x80-\uffff]*)?\$).*?(?:\1|$)|--[^\r\n]*|\/\*|([a-zA-Z_\x80-\uffff][\w$\x80-\uffff]*)/gs;

/** How `sql`, which may be several statements, would end the transaction that it runs in. */
export function endsTransaction(sql: string): 'commit' | 'rollback' | undefined {
  if (!ENDING_WORD.test(sql)) return undefined;
  const verb = ENDING_STATEMENT.exec(withoutText(sql).replace(FUNCTION_BODY, ''))?.[1];
  if (verb === undefined) return undefined;
  return /rollback|abort/i.test(verb) ? 'rollback' : 'commit';
}

export const mustNotEndError = (): RabbitError =>
  invalidOptions('A handler must not end its transaction. Return to commit, or throw to roll back.');

/** Puts a space in place of each comment, string and quoted name. */
function withoutText(sql: string): string {
  let code = '';
  let end = 0;
  for (let token; (token = TOKEN.exec(sql)); end = TOKEN.lastIndex) {
    code += sql.slice(end, token.index) + (token[2] ?? ' ');
    if (token[0] === '/*') TOKEN.lastIndex = endOfComment(sql, TOKEN.lastIndex);
    else if (token[0] === "e'" || token[0] === "E'")
      TOKEN.lastIndex = endOfEscapeString(sql, TOKEN.lastIndex);
  }
  return code + sql.slice(end);
}

/** PostgreSQL's block comments nest. */
function endOfComment(sql: string, start: number): number {
  let depth = 1;
  for (const mark of sql.slice(start).matchAll(/\/\*|\*\//g)) {
    depth += mark[0] === '/*' ? 1 : -1;
    if (depth === 0) return start + mark.index + 2;
  }
  return sql.length;
}

function endOfEscapeString(sql: string, start: number): number {
  for (let at = start; at < sql.length; at++) {
    if (sql[at] === '\\' || sql.startsWith("''", at)) at++;
    else if (sql[at] === "'") return at + 1;
  }
  return sql.length;
}
