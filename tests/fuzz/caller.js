export async function onToolCall(tool, { calls }, store, studio) {
  for (const [path, args] of calls) {
    const bridgeCall = path.split(".").reduce((owner, name) => owner[name], studio);
    try {
      await bridgeCall(...args);
    } catch {}
  }
  return `${calls.length} calls`;
}
