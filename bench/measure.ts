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
  ).pipe(Effect.map(sum))

/** Runs `count` loops for so many seconds. Each takes at least one turn, and finishes the turn that it has begun. */
export const loopsFor = Effect.fnUntraced(function* <E, R>(
  count: number,
  seconds: number,
  step: (loop: number, turn: number) => Effect.Effect<unknown, E, R>
) {
  const end = performance.now() + seconds * 1000
  const [elapsed, calls] = yield* timed(loops(count, (turn) => turn === 0 || performance.now() < end, step))
  return { calls, rate: calls / elapsed }
})

/**
 * Gives each round's results, in the order of `sides`. The sides take turns, and also at going first, or a change in the
 * machine's speed would pass for a difference between them.
 */
export const inTurns = <Side, A, E, R>(
  sides: ReadonlyArray<Side>,
  rounds: number,
  run: (side: Side, round: number) => Effect.Effect<A, E, R>
) =>
  Effect.forEach(range(rounds), (round) => {
    const ordered = <B>(items: ReadonlyArray<B>) => (round % 2 === 0 ? items : items.toReversed())
    return Effect.map(
      Effect.forEach(ordered(sides), (side) => run(side, round)),
      ordered
    )
  })

/** Sums up each side's results from `inTurns`. */
export const perSide = <A, B>(rounds: ReadonlyArray<ReadonlyArray<A>>, sumUp: (own: Array<A>) => B): Array<B> =>
  rounds[0]!.map((_, side) => sumUp(rounds.map((round) => round[side]!)))

export const sum = (values: Iterable<number>): number => [...values].reduce((a, b) => a + b, 0)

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
