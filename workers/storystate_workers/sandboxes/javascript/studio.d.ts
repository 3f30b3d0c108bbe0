// The bridge that StoryState gives to agents written in JavaScript and TypeScript.

/** An integer beyond Number.MAX_SAFE_INTEGER is a bigint. */
type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

interface ModelMessage {
  role: "system" | "user" | "assistant";
  content: string;
}

interface ChatMessage {
  role: string;
  name: string | null;
  content: string;
}

/** The agent's own files. Like its store, they follow the conversation's turns. Lines count from 1. */
interface StudioFiles {
  write(path: string, contents: string): Promise<null>;
  append(path: string, contents: string): Promise<null>;
  /** Fails unless `old` occurs exactly once. */
  str_replace(path: string, old: string, replacement: string): Promise<null>;
  delete(path: string): Promise<null>;
  read(path: string, start?: number, end?: number): Promise<string>;
  read_numbered(path: string, start?: number, end?: number): Promise<string>;
  glob(pattern: string): Promise<string[]>;
  exists(path: string): Promise<boolean>;
}

interface Studio {
  /** Adds a line to the agent's log, as console.log does. */
  log(...values: unknown[]): void;
  /** Shows a short notice to the player. */
  toast(text: string): void;
  /** Needs `@api studio.model` in the manifest. */
  callModel(prompt: string, messages?: ModelMessage[], maxTokens?: number): Promise<string>;
  context: {
    /** Reads one of the character's files whose name begins with a dot. */
    readFile(path: string): Promise<string>;
  };
  files: StudioFiles;
  messages: {
    /** The branch's last `n` messages, oldest first. During a reply they end with the message that it answers. */
    recent(n: number): Promise<ChatMessage[]>;
  };
  tools: {
    /** Needs `@api studio.tools` in the manifest, and the tool in the entry's `tools`. Gives the tool's text. */
    call(name: string, args?: Record<string, unknown>): Promise<string>;
  };
}

interface AgentContext {
  agentId: string;
  characterId: string;
  conversationId: string;
  user: string | null;
  turn: string;
  /** The agent's entry in config.json. */
  config: { id: string; implementation?: string; contextFile?: string; [key: string]: Json | undefined };
}

type OnLoad<Store = Record<string, any>> = (
  store: Store,
  studio: Studio,
  context: AgentContext,
) => string | null | void | Promise<string | null | void>;

/** A result that is not a string reaches the model as JSON. */
type OnToolCall<Store = Record<string, any>, Args = Record<string, any>> = (
  toolName: string,
  args: Args,
  store: Store,
  studio: Studio,
  context: AgentContext,
) => unknown;

/** Runs before the model is asked. Text is a note for the model, and `{ reply }` answers in its place. */
type OnMessage<Store = Record<string, any>> = (
  text: string,
  store: Store,
  studio: Studio,
  context: AgentContext,
) => string | { reply: string } | null | void | Promise<string | { reply: string } | null | void>;

/** Runs when the reply is complete. With `@rewrites true` in the manifest, text replaces the reply. */
type OnReply<Store = Record<string, any>> = (
  text: string,
  store: Store,
  studio: Studio,
  context: AgentContext,
) => string | null | void | Promise<string | null | void>;

/** A string fails the command, and says how to use it. */
type OnCommand<Store = Record<string, any>> = (
  args: string,
  store: Store,
  studio: Studio,
  context: AgentContext,
) => string | null | void | Promise<string | null | void>;
