/** What the processes tell the audit, a line at a time. A line counts only if it was written whole. */
export type Testimony =
  /** Each leg is an account, and the version that the operation gave it. */
  | {
      readonly said: "acknowledged"
      readonly operation: string
      readonly legs: ReadonlyArray<readonly [string, number]>
    }
  | { readonly said: "rolled back"; readonly operation: string }
  /** The reader saw this event next after position `after`. */
  | { readonly said: "read"; readonly after: number; readonly position: number; readonly id: string }
  | { readonly said: "rebuilt" | "storage error" }
  | { readonly said: "breach"; readonly what: string }

export const say = (testimony: Testimony): void => console.log(JSON.stringify(testimony))

export const heard = (output: string): Array<Testimony> =>
  output
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line))
