// An import stores blocks while earlier ones get their positions, but only a few.
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Operations } from "eventfold"
import { postgresScratch, postgresUrl } from "../../../test/support/databases.ts"
import { rows, storageOn } from "./bank.ts"

const line = (n: number) => ({
  type: "event",
  aggregate: "account",
  stream: `s${n}`,
  version: 1,
  id: `e${n}`,
  name: "paid",
  recordedAt: "2024-05-31T12:00:00Z",
  payload: { text: "x".repeat(8000) }
})

/** About 250 of its events make a block. */
const fileOf = (events: number) =>
  Stream.make<Array<object>>({ type: "header", format: "eventfold", version: 1 }).pipe(
    Stream.concat(Stream.map(Stream.range(1, events, 100), line)),
    Stream.concat(Stream.make({ type: "end" })),
    Stream.map((each) => `${JSON.stringify(each)}\n`)
  )

const importing = (events: number, onBlock: (stored: number) => void) =>
  Operations.Operations.use(({ importEvents }) =>
    importEvents(fileOf(events), {
      onProgress: ({ events, phase }) => Effect.sync(() => void (phase === "storing" && onBlock(events)))
    })
  )

it.live.skipIf(postgresUrl === undefined)("an import stops soon after a numbering has failed", () =>
  Effect.gen(function* () {
    yield* rows("ALTER TABLE eventfold_log ADD CHECK (position < 300)")
    let stored = 0
    yield* Effect.flip(importing(6000, (events) => (stored = events)))
    expect(stored).toBeLessThan(2000)
  }).pipe(Effect.provide(Layer.provideMerge(Operations.layer({}), storageOn(postgresScratch()))))
)
