import { Effect } from "effect"

export const median = (values: ReadonlyArray<number>): number => values.toSorted((a, b) => a - b)[values.length >> 1]!

/** The seconds that an effect takes, with its result. */
export const timed = Effect.fnUntraced(function* <A, E, R>(effect: Effect.Effect<A, E, R>) {
  const start = performance.now()
  const result = yield* effect
  return [(performance.now() - start) / 1000, result] as const
})

export const check = (what: string, actual: number, expected: number): void => {
  if (actual !== expected) throw new Error(`${what}: expected ${expected}, but got ${actual}`)
}

export const range = (length: number): Array<number> => Array.from({ length }, (_, index) => index)

/** Runs `count` loops side by side, each calling `step` with its own number and a running count, while `go` holds. */
export const loops = <E, R>(
  count: number,
  go: (turn: number) => boolean,
  step: (loop: number, turn: number) => Effect.Effect<unknown, E, R>
) =>
  Effect.forEach(
    range(count),
    Effect.fnUntraced(function* (loop) {
      let turn = 0
      while (go(turn)) yield* step(loop, turn++)
      return turn
    }),
    { concurrency: "unbounded" }
  ).pipe(Effect.map((turns) => turns.reduce((a, b) => a + b)))

export const whole = (value: number): string =>
  value < 100 ? value.toPrecision(2) : Math.round(Number(value.toPrecision(3))).toLocaleString("en-US")

export const markdown = (rows: ReadonlyArray<ReadonlyArray<string>>): string => {
  const widths = rows[0]!.map((_, column) => Math.max(3, ...rows.map((row) => row[column]!.length)))
  const line = (row: ReadonlyArray<string>) =>
    `| ${row.map((cell, column) => (column === 0 ? cell.padEnd(widths[0]!) : cell.padStart(widths[column]!))).join(" | ")} |`
  return [
    rows[0]!,
    widths.map((width, column) => (column === 0 ? "-".repeat(width) : `${"-".repeat(width - 1)}:`)),
    ...rows.slice(1)
  ]
    .map(line)
    .join("\n")
}
