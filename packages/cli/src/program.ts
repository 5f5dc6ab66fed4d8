import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import { printable } from 'nestjs-warren';
import type { Action, Flags } from './commands/action.js';
import { list } from './commands/list.js';
import { move } from './commands/move.js';
import { purge } from './commands/purge.js';
import { queues } from './commands/queues.js';
import { replay } from './commands/replay.js';
import { retire } from './commands/retire.js';
import { show } from './commands/show.js';
import { withService } from './connect.js';
import { ExitCode, UsageError } from './exit.js';
import { Terminal, type Host } from './terminal.js';

const EXAMPLES = `
Examples:
  warren queues
  warren dlq list order.payment.dlq
  warren dlq show order.payment.dlq --error "card declined"
  warren dlq replay order.payment.dlq --all --dry-run
  warren dlq replay order.payment.dlq --header tenant=acme --to payments
  warren dlq purge order.payment.dlq --message-id 7f3a
  warren move order.payment payments
  warren retire order.payment

Exit codes: 0 done, 1 failed or declined, 2 wrong usage, 3 a replay or a move had to leave some, 130 Ctrl-C.`;

/** Runs one command line, and returns its exit code. */
export async function run(args: string[], host: Host): Promise<number> {
  const terminal = new Terminal(host);
  try {
    await createProgram(terminal).parseAsync(args, { from: 'user' });
    return terminal.exitCode ?? 0;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : ExitCode.usage;
    const { message, code } = error as NodeJS.ErrnoException;
    terminal.note(`warren: ${message}`);
    const isUsage = error instanceof UsageError || code === 'INVALID_OPTIONS';
    return terminal.exitCode ?? (isUsage ? ExitCode.usage : ExitCode.failed);
  }
}

function createProgram(terminal: Terminal): Command {
  const { env, stdout, stderr } = terminal.host;
  const perform =
    <Target>(action: Action<Target>) =>
    async (target: Target, _own: unknown, command: Command): Promise<void> => {
      const defaults = { url: env.RABBITMQ_URL, managementUrl: env.RABBITMQ_MANAGEMENT_URL };
      const flags = { ...defaults, ...command.optsWithGlobals<Flags>() };
      const work = action(target, flags, terminal);
      await withService(flags, (service) => {
        terminal.stopCleanlyOnSignals();
        return work(service);
      });
    };

  const program = new Command('warren')
    .description(
      'Shows the queues of a RabbitMQ vhost, deals with their dead letters, and moves and retires them.',
    )
    .exitOverride()
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => stdout.write(text),
      writeErr: (text) => stderr.write(text),
      outputError: (text, write) => write(withoutSecrets(text)),
    })
    .showHelpAfterError('Add --help to see the usage.')
    .option('--url <url>', 'amqp://user:password@host:5672/vhost (env: RABBITMQ_URL)')
    .option(
      '--management-url <url>',
      'http://host:15672; with no user of its own, that of --url (env: RABBITMQ_MANAGEMENT_URL)',
    )
    .option('--ca <file>', 'trust this certificate authority (PEM)')
    .option('--cert <file>', 'client certificate (PEM)')
    .option('--key <file>', "the client certificate's key (PEM)")
    .option('--external', 'log in by the client certificate')
    .option(
      '--timeout <seconds>',
      'how long to wait for a connection, a confirm or the management API',
      count,
      10,
    )
    .option(
      '--max-unacked <count>',
      'the most messages to hold unacked, for a broker that limits them',
      count,
    )
    .option('--json', 'print JSON; show prints one line for each message')
    .addHelpText('after', EXAMPLES);

  program
    .command('queues')
    .description('show depth, consumers and parked messages')
    .argument('[queue...]', 'without any, all queues, which needs --management-url')
    .action(perform(queues));

  const dlq = program.command('dlq').description('list, show, replay or purge a dead-letter queue');
  const onQueue = (name: string, description: string, action: Action<string>): Command =>
    selecting(dlq.command(name))
      .description(description)
      .argument('<dead-letter-queue>')
      .action(perform(action));
  const all = (description: string): Option => new Option('--all', description).conflicts('limit');

  onQueue('list', 'count the messages by error', list);
  onQueue('show', 'print messages, 10 by default, and leave them in the queue', show).addOption(
    all('print every message'),
  );
  onQueue('replay', 'send messages back to the queue that they failed in', replay)
    .addOption(all('replay every message; or else give --limit or a filter'))
    .option('--to <queue>', 'send them to this queue instead', once)
    .option('--dry-run', 'only say what would be replayed');
  onQueue('purge', 'delete messages for good, after asking', purge)
    .option('-y, --yes', 'do not ask')
    .option('--dry-run', 'only say what would be deleted');

  selecting(program.command('move'))
    .description('move messages to another queue, in order')
    .argument('<from>')
    .argument('<to>')
    .option('--dry-run', 'only say what would be moved')
    .action((from: string, to: string, own: unknown, command: Command) =>
      perform(move)([from, to], own, command),
    );

  program
    .command('retire')
    .description('delete an empty, unused queue with its helper queues and exchanges, after asking')
    .argument('<queue>')
    .option('-y, --yes', 'do not ask')
    .option('--dry-run', 'only say what would be deleted')
    .action(perform(retire));
  return program;
}

function selecting(command: Command): Command {
  return command
    .option('--error <text>', 'only messages whose error has this text; * stands for any', once)
    .option('--failed-in <queue>', 'only those that failed in this queue', once)
    .option('--routing-key <key>', 'only those first sent with this key', once)
    .option('--message-id <id>', 'only those with this id', once)
    .option('--header <name=value>', 'only those with this header; may be repeated', addHeader)
    .option('--body <text>', 'only those whose body has this text; * stands for any', once)
    .option('--limit <count>', 'at most this many', count);
}

/** The last value would win, and a command would act on messages that the first one rules out. */
function once(text: string, earlier?: string): string {
  if (earlier === undefined) return text;
  throw new InvalidArgumentError('It can be given only once.');
}

function addHeader(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf('=');
  const name = text.slice(0, Math.max(0, at)).trim();
  if (!name) throw new InvalidArgumentError('It must be name=value.');
  if (Object.hasOwn(earlier, name)) throw new InvalidArgumentError('A header can have only one value.');
  return { ...earlier, [name]: text.slice(at + 1).trim() };
}

function count(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number, 1 or more.');
}

/** A usage error quotes the argument, which may be a URL in the wrong place. */
function withoutSecrets(text: string): string {
  return text
    .replace(/:\/\/.*@/g, '://***@')
    .split('\n')
    .map(printable)
    .join('\n');
}
