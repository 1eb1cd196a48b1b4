/** Hands checked events to the store, and does what follows their commit. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Stream from "effect/Stream"
import type { Aggregate } from "../../Aggregate.ts"
import type { StreamId } from "../../Envelope.ts"
import type * as Event from "../../Event.ts"
import { type Append, type Range, storedEventsOf } from "../../EventStore.ts"
import type { AfterCommit, Appended, ExecuteOptions, WriteError } from "../../Repository.ts"
import type { Storage } from "../../Storage.ts"
import { envelopeOf } from "../codec/header.ts"
import { contributorsOf, gatherMetadata } from "../context/metadata.ts"
import * as metrics from "../context/metrics.ts"
import type { Prepared } from "./drafts.ts"
import type { Base, Loader } from "./loader.ts"
import { extend, type Recent } from "./recent.ts"

export interface Writer<Ev, E, R> {
  /** Appends checked events, and sees to all that follows a commit. */
  readonly write: (
    stream: StreamId,
    base: Base,
    prepared: ReadonlyArray<Prepared<Ev>>,
    options: ExecuteOptions
  ) => Effect.Effect<Appended<Ev>, E | WriteError, R>
  /** What an earlier call stored. */
  readonly recall: (stream: StreamId, range: Range) => Effect.Effect<Appended<Ev>, WriteError>
}

export const makeWriter = Effect.fnUntraced(function* <State, Ev extends Event.Tagged, E, R>(
  aggregate: Aggregate<State, Ev>,
  storage: Storage["Service"],
  recent: Recent,
  loader: Loader<State, Ev>,
  store: (append: Append) => Effect.Effect<"appended" | "repeated", E | WriteError, R>,
  afterCommit: AfterCommit | undefined
): Effect.fn.Return<Writer<Ev, E, R>> {
  const contributors = yield* Effect.withFiberSucceed(contributorsOf)
  const policy = { recordUser: storage.settings.recordUser, publish: aggregate.publish }
  const appended = Metric.withAttributes(metrics.appended, { aggregate: aggregate.name })

  const recall: Writer<Ev, E, R>["recall"] = (stream, range) =>
    Effect.map(Stream.runCollect(loader.history(stream, range)), (envelopes) => ({
      stream,
      version: range.until,
      events: envelopes.map(({ event }) => event),
      envelopes,
      replayed: true
    }))

  const write: Writer<Ev, E, R>["write"] = Effect.fnUntraced(function* (stream, base, prepared, options) {
    const version = base.version + prepared.length
    const events = prepared.map(({ event }) => event)
    if (prepared.length === 0) return { stream, version, events, envelopes: [], replayed: false }

    const { fingerprint = null, idempotencyKey: key } = options
    const append: Append = {
      stream,
      expectedVersion: base.version,
      follows: base.last?.id,
      followsRecordedAt: base.last?.recordedAt,
      events: prepared,
      metadata: yield* gatherMetadata(contributors, options.metadata, policy),
      recordedAt: Math.floor(yield* Clock.currentTimeMillis),
      command: key === undefined ? undefined : { key, fingerprint }
    }
    const outcome = yield* store(append)
    // A resend need not have the first attempt's payloads, and it is the first that counts.
    if (outcome === "repeated") return yield* recall(stream, { after: base.version, until: version })

    const stored = storedEventsOf(append)
    const snapshot = loader.snapshotIfDue(stream, base, version) ?? Effect.void
    const hook =
      afterCommit &&
      Effect.ignoreCause(
        Effect.suspend(() => afterCommit(storedEventsOf({ ...append, stream: stored[0]!.stream }))),
        { log: "Error" }
      )
    const { trail } = base
    const committed = Effect.suspend(() => {
      recent.set(stored[0]!.stream, trail && extend(trail, stored))
      return storage
        .notify("events")
        .pipe(
          Effect.andThen(hook ?? Effect.void),
          Effect.andThen(Metric.update(appended, stored.length)),
          Effect.andThen(snapshot)
        )
    })
    yield* storage.afterCommit(committed)
    const envelopes = stored.map((event, index) => envelopeOf(event, events[index]!))
    return { stream, version, events, envelopes, replayed: false }
  })

  return { write, recall }
})
