import { Command, InvalidArgumentError, Option } from 'commander';
import { printable } from 'nestjs-warren';
import type { Action, Flags } from './commands/action.js';
import { list } from './commands/list.js';
import { purge } from './commands/purge.js';
import { queues } from './commands/queues.js';
import { replay } from './commands/replay.js';
import { show } from './commands/show.js';
import { withService } from './connect.js';
import type { Terminal } from './terminal.js';

const EXAMPLES = `
Examples:
  warren queues
  warren dlq list order.payment.dlq
  warren dlq show order.payment.dlq --error "card declined"
  warren dlq replay order.payment.dlq --all --dry-run
  warren dlq purge order.payment.dlq --message-id 7f3a

Exit codes: 0 done, 1 failed or declined, 2 wrong usage, 3 a replay had to keep some, 130 Ctrl-C.`;

export function createProgram(terminal: Terminal): Command {
  const run =
    <Target>(action: Action<Target>) =>
    async (target: Target, _own: unknown, command: Command): Promise<void> => {
      const flags = command.optsWithGlobals<Flags>();
      const work = action(target, flags, terminal);
      await withService(flags, (service) => {
        terminal.stopCleanlyOnSignals();
        return work(service);
      });
    };

  const program = new Command('warren')
    .description('Shows the queues of a RabbitMQ vhost, and deals with their dead letters.')
    .exitOverride()
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (text, write) => write(withoutSecrets(text)) })
    .showHelpAfterError('Add --help to see the usage.')
    .addOption(new Option('--url <url>', 'amqp://user:password@host:5672/vhost').env('RABBITMQ_URL'))
    .addOption(
      new Option('--management-url <url>', 'http://host:15672; with no user of its own, that of --url').env(
        'RABBITMQ_MANAGEMENT_URL',
      ),
    )
    .option('--ca <file>', 'trust this certificate authority (PEM)')
    .option('--cert <file>', 'client certificate (PEM)')
    .option('--key <file>', "the client certificate's key (PEM)")
    .option('--external', 'log in by the client certificate')
    .option('--timeout <seconds>', 'how long to wait for a connection or a confirm', count, 10)
    .option('--json', 'print JSON; show prints one line for each message')
    .addHelpText('after', EXAMPLES);

  program
    .command('queues')
    .description('show depth, consumers and parked messages')
    .argument('[queue...]', 'without any, all queues, which needs --management-url')
    .action(run(queues));

  const dlq = program.command('dlq').description('list, show, replay or purge a dead-letter queue');
  const onQueue = (name: string, description: string, action: Action<string>): Command =>
    dlq
      .command(name)
      .description(description)
      .argument('<dead-letter-queue>')
      .option('--error <text>', 'only messages whose error has this text; * stands for any')
      .option('--failed-in <queue>', 'only those that failed in this queue')
      .option('--routing-key <key>', 'only those first sent with this key')
      .option('--message-id <id>', 'only those with this id')
      .option('--limit <count>', 'at most this many', count)
      .action(run(action));
  const all = (description: string): Option => new Option('--all', description).conflicts('limit');

  onQueue('list', 'count the messages by error', list);
  onQueue('show', 'print messages, 10 by default, and leave them in the queue', show).addOption(
    all('print every message'),
  );
  onQueue('replay', 'send messages back to the queue that they failed in', replay)
    .addOption(all('replay every message; or else give --limit or a filter'))
    .option('--dry-run', 'only say what would be replayed');
  onQueue('purge', 'delete messages for good, after asking', purge)
    .option('-y, --yes', 'do not ask')
    .option('--dry-run', 'only say what would be deleted');
  return program;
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
