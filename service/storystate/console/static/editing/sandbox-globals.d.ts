// What an agent's sandbox adds to the language.

declare const console: Record<
  "log" | "debug" | "dir" | "error" | "info" | "table" | "trace" | "warn",
  (...values: unknown[]) => void
>;
declare const crypto: {
  getRandomValues<T extends ArrayBufferView>(array: T): T;
  randomUUID(): string;
};
declare const performance: { now(): number };
declare function structuredClone<T>(value: T): T;
declare function setTimeout<T extends unknown[]>(action: (...values: T) => void, delay?: number, ...values: T): number;
declare function clearTimeout(id: number): void;
