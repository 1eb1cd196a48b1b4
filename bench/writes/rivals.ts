/** Whether a process that is further from the database gets its share of a hot stream. */
import { Effect } from "effect"
import { startChild } from "../child.ts"
import { furtherAway } from "../distance.ts"
import { markdown, perSide, sum, whole } from "../measure.ts"
import { checkStored } from "./checks.ts"
import { streams } from "./eventfold.ts"
import type { Setting } from "./row.ts"

export interface Outcome {
  committed: number
  /** Commands that committed only after the time was up, when the other process had stopped. */
  late: number
  /** Commands that ran out of retries. */
  failed: number
  /** The longest command, in milliseconds. */
  slowest: number
}

/** Gives the outcome of the near process, and that of the far one. */
export const race = Effect.fnUntraced(function* (near: string, { items, seconds }: Setting) {
  const stored = yield* streams(near, items)
  const far = yield* furtherAway(near, 2)
  const rivals = yield* Effect.forEach(Object.entries({ near, far: far.url }), ([name, url]) =>
    startChild(new URL("rival.ts", import.meta.url), [url, name, items, seconds])
  )
  const outcomes = Effect.forEach(rivals, ({ receive }) => receive<Outcome>())
  const warmUps = yield* outcomes
  yield* Effect.forEach(rivals, ({ send }) => send("hot"))
  const measured = yield* outcomes

  const acknowledged = ({ committed, late }: Outcome) => committed + late
  const [ownNear, ownFar] = warmUps.map(acknowledged)
  const tally = { near: ownNear!, far: ownFar!, hot: sum(measured.map(acknowledged)) }
  yield* checkStored(stored, new Map(Object.entries(tally)), items)
  return measured
})

export const overAllRounds = (rounds: ReadonlyArray<ReadonlyArray<Outcome>>) => {
  const [near, far] = perSide(rounds, (own): Outcome => ({
    committed: sum(own.map(({ committed }) => committed)),
    late: sum(own.map(({ late }) => late)),
    failed: sum(own.map(({ failed }) => failed)),
    slowest: Math.max(...own.map(({ slowest }) => slowest))
  }))
  return { near: near!, far: far! }
}

export const rivalsTable = (races: ReadonlyArray<{ name: string } & ReturnType<typeof overAllRounds>>): string => {
  const cells = ({ committed, failed, late, slowest }: Outcome) => [
    ...[committed, failed, late].map((count) => count.toLocaleString("en-US")),
    whole(slowest)
  ]
  return markdown([
    ["Hot stream from two processes, one 2 ms further away", "Committed", "Failed", "After the end", "Slowest (ms)"],
    ...races.flatMap(({ far, name, near }) => [
      [`${name}, near`, ...cells(near)],
      [`${name}, far`, ...cells(far)]
    ])
  ])
}
