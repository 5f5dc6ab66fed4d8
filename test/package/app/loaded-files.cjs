// Prints every file that loading the package runs. The debugger sees ES modules too, unlike require.cache.
const { Session } = require('node:inspector');

const load = async () => (process.argv[2] === 'module' ? import('nestjs-warren') : require('nestjs-warren'));

void load().then(() => {
  const session = new Session();
  session.connect();
  session.on('Debugger.scriptParsed', ({ params }) => console.log(params.url));
  session.post('Debugger.enable');
});
