export default async function stopSharedBroker() {
  await globalThis.stopSharedBroker?.();
}
