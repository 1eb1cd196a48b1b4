/** Readers that decode a page together get values that share nothing. */
import { expect, it } from "@effect/vitest"
import { Effect, Redacted, Result, Schema } from "effect"
import { Aggregate, Event, MemoryStorage, Projection, Projector, Repository } from "eventfold"

const Issued = Event.make("issued", { token: Schema.RedactedFromValue(Schema.String) })
const Key = Aggregate.make({
  name: "key",
  events: [Issued],
  schema: Schema.Int,
  initial: 0,
  evolve: { issued: (n) => n + 1 }
})

it.live("a handler that wipes a secret of its event wipes nobody else's", () => {
  const seen: Array<string> = []
  const projections = ["a", "b", "c", "d"].map((name) =>
    Projection.make({
      name,
      version: 1,
      events: [Issued],
      handle: ({ event: { token } }) =>
        Effect.sync(() => {
          seen.push(
            Result.getOrElse(
              Result.try(() => Redacted.value(token)),
              () => "wiped"
            )
          )
          Redacted.wipeUnsafe(token)
        }),
      reset: Effect.void
    })
  )
  return Effect.gen(function* () {
    const keys = yield* Repository.make(Key)
    for (const id of ["x", "y", "z"]) {
      const receipt = yield* keys.save(id, 0, [Issued.make({ token: Redacted.make("secret") })])
      for (const projection of projections) yield* Projector.waitFor(projection, receipt)
    }
    expect(seen).toEqual(Array(12).fill("secret"))
  }).pipe(Effect.provide(Projector.layer(projections)), Effect.provide(MemoryStorage.layer))
})
