/**
 * @agent mychar.starter
 * @description Draws a random line from a file. List it in config.json once for each file:
 *   {"id": "mychar.rumours", "implementation": "mychar.starter", "contextFile": ".rumours.txt"}
 *   The tool takes its name from the entry's id, here rumours.
 *
 * @tool draw
 * @tool-description Draw an entry at random. None comes up twice until all have been drawn.
 * @debug true
 */
/// <reference path="./studio.d.ts" />

export async function onToolCall(
  toolName: string,
  args: object,
  store: { drawn?: string[] },
  studio: Studio,
  context: AgentContext,
): Promise<string> {
  const text = await studio.context.readFile(context.config.contextFile!);
  const entries = text.split("\n").map((line) => line.trim()).filter(Boolean);
  if (entries.length === 0) return "The file has no entries.";

  // Each entry of config.json has a store of its own.
  let drawn = store.drawn ?? [];
  if (entries.every((entry) => drawn.includes(entry))) drawn = [];
  const left = entries.filter((entry) => !drawn.includes(entry));
  const entry = left[Math.floor(Math.random() * left.length)];
  store.drawn = [...drawn, entry];
  return entry;
}
