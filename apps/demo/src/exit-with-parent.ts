// Loaded into each service, so that it ends with the demo however that ends: the kernel closes the channel.
const end = (): boolean => process.kill(process.pid, 'SIGKILL');

if (!process.connected) end();
process.once('disconnect', end);
process.channel?.unref();
