/** A projection that appends write. Nothing tells which events its rows hold, so it is built while they wait. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Checkpoint } from "../../../CheckpointStore.ts"
import type { Envelope } from "../../../Envelope.ts"
import { type Mark, readAll } from "../../../EventStore.ts"
import type * as Projection from "../../../Projection.ts"
import { outsideTransaction, type Stores } from "../../context/stores.ts"
import { metTenant } from "../../context/tenant.ts"
import { decodeWanted } from "../../log/decode.ts"
import { readBatch } from "../../log/pages.ts"
import { tiedTo } from "../../log/rewinds.ts"
import { plan } from "../../model/checkpointPlan.ts"
import { refuse } from "../../model/limits.ts"
import { mismatch } from "../../model/storedDefinition.ts"
import { carryOut, exclusively } from "../checkpoints.ts"
import { blame, handle, hasEventsInLog, reset, unpositioned } from "../handlers.ts"
import type { Inline, OnProgress } from "../policy.ts"
import { silent } from "../runner.ts"

/** Hands the projection every committed event of its aggregates, those after the mark too. */
export const replay = Effect.fnUntraced(function* <R>(
  stores: Stores,
  projection: Projection.Any<unknown, R>,
  aggregates: ReadonlyArray<string>,
  mark: Mark,
  onProgress: OnProgress
) {
  const { decoder, name } = projection
  const { events, settings } = tiedTo(stores, mark)
  const head = mark.position
  const hand = (envelopes: ReadonlyArray<Envelope<unknown>>) =>
    blame(name)(handle(projection, envelopes.map(unpositioned)))
  for (let position = 0; position < head; yield* onProgress({ position, head })) {
    const batch = yield* readBatch(events, decoder, aggregates, { after: position, until: head }, settings.batchSize)
    yield* refuse(batch.unreadable)
    yield* hand(batch.envelopes)
    position = batch.position
  }
  for (const { stream, ...range } of yield* events.appendedAfter(head, aggregates)) {
    yield* Stream.runForEachArray(readAll(events, stream, range), (stored) =>
      Effect.flatMap(decodeWanted(decoder, stored), hand)
    )
  }
})

export const inlineProjection = <R>(projection: Projection.Any<unknown, R>): Inline<R> => ({
  whyNot: (aggregate) => {
    if (aggregate.tenancy === true && !projection.tenancy) return metTenant
    const handlesAny = projection.decoder.names?.some((name) => aggregate.codec.names.includes(name)) ?? true
    return handlesAny ? undefined : "it handles none of its events"
  },

  setUp: Effect.fnUntraced(function* (stores, inlineFor) {
    const { name } = projection
    if (plan(projection, yield* stores.checkpoints.list(name), { inlineFor })._tag === "Use") return

    yield* outsideTransaction(stores.storage, `Building "${name}" for Repository.make`)
    const head = yield* stores.events.markedHead
    const mayHaveRows = yield* hasEventsInLog(stores.events, projection)
    const build = Effect.fnUntraced(function* (all: ReadonlyArray<Checkpoint>) {
      const planned = plan(projection, all, { inlineFor })
      if (planned._tag === "Use") return
      const { definition } = yield* carryOut(stores, name, planned)
      if (planned._tag === "Rewind" || mayHaveRows) yield* reset(projection)
      yield* replay(stores, projection, definition.inline, head, silent)
    })
    yield* exclusively(stores, name, build)
  }),

  write: Effect.fnUntraced(function* (_stores, generation, events) {
    if (generation === undefined)
      return yield* mismatch(projection, "Outdated", "other code has taken over this inline projection")
    yield* handle(projection, (yield* decodeWanted(projection.decoder, events)).map(unpositioned))
  }),

  hasWritten: () => Effect.succeed(true)
})
