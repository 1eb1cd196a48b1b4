/** A view with a costly fold works off a backlog, on one runner of a cluster and on two. It needs PostgreSQL. */
import { Effect, Layer, Schedule } from "effect"
import { Health, Projector, Repository, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { postgresUrl, scratchDatabase } from "../../test/support/databases.ts"
import { payments } from "../account.js"
import { startChild } from "../child.ts"
import { check, inTurns, markdown, median, perSide, sum, timed, whole } from "../measure.ts"
import { countsUpTo, rows, sides } from "./costlyViews.ts"

type Side = (typeof sides)[number]

/** How many of a view's partitions each runner has. */
const sharesOf = ({ view }: Side) =>
  Effect.map(Health.check([view]), ({ followers: [report] }) => {
    const owners = (report?.partitions ?? [report]).map((partition) => partition?.owner)
    return [1, 2].map((number) => owners.filter((owner) => owner?.startsWith(`runner-${number}/`)).length)
  })

const isPlaced = (side: Side) =>
  Effect.map(sharesOf(side), (shares) =>
    shares.slice(0, side.processes).every((share) => share === side.partitions / side.processes)
  )

const round = Effect.fnUntraced(function* ({ aggregate, view }: Side, events: number, index: number) {
  const receipt = yield* (yield* Repository.make(aggregate)).append(`round-${index}`, 0, payments(events))
  const [elapsed] = yield* timed(Projector.waitFor(view, receipt, { timeout: "5 minutes" }))
  const page = yield* View.list(view, { limit: rows })
  check("events folded", sum(page.rows.map(({ value }) => value % countsUpTo)), events * (index + 1))
  return events / elapsed
})

const measure = Effect.fnUntraced(function* (url: string, rounds: number, seconds: number) {
  for (const number of [1, 2]) yield* startChild(new URL("./partitionRunner.ts", import.meta.url), [url, number])
  for (const side of sides) {
    const placed = Effect.repeat(isPlaced(side), { until: (is) => is, schedule: Schedule.spaced("100 millis") })
    yield* Effect.timeout(placed, "1 minute")
  }

  const events = Math.min(100_000, Math.ceil(seconds * 5000))
  // The first round warms up.
  const all = yield* inTurns(sides, rounds + 1, (side, index) => round(side, events, index))
  const rates = perSide(all.slice(1), median)
  return yield* Effect.forEach(sides, (side, index) =>
    Effect.map(sharesOf(side), (shares) => ({ shares: shares.filter((share) => share > 0), rate: rates[index]! }))
  )
}, Effect.scoped)

export const partitions = Effect.fnUntraced(function* (rounds: number, seconds: number) {
  if (postgresUrl === undefined) return []
  const url = yield* scratchDatabase()
  return yield* Effect.provideContext(measure(url, rounds, seconds), yield* Layer.build(NodeStorage.layer({ url })))
}, Effect.scoped)

export const partitionsTable = (figures: Effect.Success<ReturnType<typeof partitions>>): string =>
  markdown([
    ["Processes for a view with a costly fold", "Partitions on each", "Events/s", "Ratio"],
    ...figures.map(({ rate, shares }) => [
      String(shares.length),
      shares.join(" and "),
      whole(rate),
      `${(rate / figures[0]!.rate).toFixed(2)}×`
    ])
  ])
