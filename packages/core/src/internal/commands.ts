import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Aggregate from "../Aggregate.ts"
import type { StreamId } from "../Envelope.ts"
import { AggregateNotFound, IdempotencyKeyReused, InvalidInput, VersionConflict } from "../Errors.ts"
import type * as Event from "../Event.ts"
import type { EventStore } from "../EventStore.ts"
import type { Appended, Decision, ExecuteOptions, Receipt, WriteError, WriteOptions } from "../Repository.ts"
import type { Settings } from "../Settings.ts"
import { prepare } from "./drafts.ts"
import { badCount, badId, refuse } from "./limits.ts"
import type { Loaded, Loader } from "./loader.ts"
import type { Writer } from "./writer.ts"

type Drafts<Ev> = ReadonlyArray<Event.Draft<Ev>>

/** A repository's three ways to write, once the stream is known. */
export interface Commands<State, Ev, E, R> {
  readonly execute: <E2, R2>(
    stream: StreamId,
    decide: Decision<State, Ev, E2, R2>,
    options: ExecuteOptions
  ) => Effect.Effect<Receipt<State, Ev>, E | E2 | WriteError | AggregateNotFound | IdempotencyKeyReused, R | R2>
  readonly save: (
    stream: StreamId,
    expected: number,
    drafts: Drafts<Ev>,
    options: WriteOptions
  ) => Effect.Effect<Receipt<State, Ev>, E | WriteError, R>
  readonly append: (
    stream: StreamId,
    expected: number,
    drafts: Drafts<Ev>,
    options: WriteOptions
  ) => Effect.Effect<Appended<Ev>, E | WriteError, R>
}

const run = <A, E, R>(decided: Result.Result<A, E> | Effect.Effect<A, E, R>): Effect.Effect<A, E | InvalidInput, R> => {
  if (Effect.isEffect(decided)) return decided
  if (Result.isResult(decided)) return Effect.fromResult(decided)
  return Effect.fail(
    new InvalidInput({
      input: "decision",
      problem: "it must return a Result or an Effect, as in Result.succeed([event])"
    })
  )
}

const expectVersion = (stream: StreamId, expected: number, actual: number): Effect.Effect<void, VersionConflict> =>
  expected === actual ? Effect.void : Effect.fail(new VersionConflict({ stream, expected, actual }))

export const makeCommands = <State, Ev extends Event.Tagged, E, R>(
  aggregate: Aggregate.Aggregate<State, Ev>,
  store: EventStore["Service"],
  { load }: Loader<State, Ev>,
  { recall, write }: Writer<Ev, E, R>,
  { conflictRetries, maxEventBytes }: Settings
): Commands<State, Ev, E, R> => {
  const encode = (stream: StreamId, drafts: Drafts<Ev>) =>
    Effect.fromResult(prepare(aggregate.codec, stream, drafts, maxEventBytes))

  const withStateAsOf = (earlier: Appended<Ev>) =>
    Effect.map(load(earlier.stream, earlier.version), ({ state }): Receipt<State, Ev> => ({ ...earlier, state }))

  /** Folds before it writes, so that an event which breaks the fold is never stored. */
  const commit = Effect.fnUntraced(function* (
    stream: StreamId,
    loaded: Loaded<State>,
    drafts: Drafts<Ev>,
    options: ExecuteOptions
  ) {
    const prepared = yield* encode(stream, drafts)
    const state = Aggregate.fold(
      aggregate,
      prepared.map(({ event }) => event),
      loaded.state
    )
    const appended = yield* write(stream, loaded, prepared, options)
    return appended.replayed ? yield* withStateAsOf(appended) : { ...appended, state }
  })

  const replay = Effect.fnUntraced(function* (stream: StreamId, key: string, fingerprint: string | null) {
    const earlier = yield* store.findCommand(stream, key)
    if (earlier === undefined) return undefined
    if (earlier.fingerprint !== fingerprint) return yield* new IdempotencyKeyReused({ stream, key })
    return yield* withStateAsOf(yield* recall(stream, earlier))
  })

  const execute: Commands<State, Ev, E, R>["execute"] = Effect.fnUntraced(function* (stream, decide, options) {
    const { create, expectedVersion, fingerprint, idempotencyKey: key } = options
    if (key !== undefined) yield* refuse(badId("idempotency key", key))
    if (fingerprint !== undefined) yield* refuse(badId("fingerprint", fingerprint))
    if (expectedVersion !== undefined) yield* refuse(badCount("expected version", expectedVersion))

    let lost: VersionConflict | undefined
    for (let retries = 0; ; retries++) {
      const loaded = yield* load(stream)
      // This comes after the load: whoever commits the key later also moves the stream, and so causes a conflict.
      const earlier =
        key !== undefined && loaded.version > 0 ? yield* replay(stream, key, fingerprint ?? null) : undefined
      if (earlier !== undefined) return earlier
      if (loaded.version === 0 && create !== true) return yield* new AggregateNotFound({ stream })
      yield* expectVersion(stream, expectedVersion ?? loaded.version, loaded.version)
      // If the version has not moved, the transaction's isolation hides the winner and always will.
      if (lost !== undefined && (retries > conflictRetries || loaded.version === lost.expected)) return yield* lost

      const drafts = yield* run(decide(loaded.state))
      const outcome = yield* Effect.result(commit(stream, loaded, drafts, options))
      if (outcome._tag === "Success") return outcome.success
      if (!(outcome.failure instanceof VersionConflict)) return yield* Effect.fail(outcome.failure)
      lost = outcome.failure
    }
  })

  const save: Commands<State, Ev, E, R>["save"] = Effect.fnUntraced(function* (stream, expected, drafts, options) {
    yield* refuse(badCount("expected version", expected))
    // A stream that has come further is for the store to judge, since this may be a resend.
    const loaded = yield* drafts?.length === 0 ? load(stream) : load(stream, expected)
    yield* expectVersion(stream, expected, loaded.version)
    return yield* commit(stream, loaded, drafts, options)
  })

  const append: Commands<State, Ev, E, R>["append"] = Effect.fnUntraced(function* (stream, expected, drafts, options) {
    yield* refuse(badCount("expected version", expected))
    const prepared = yield* encode(stream, drafts)
    if (prepared.length === 0) yield* expectVersion(stream, expected, (yield* load(stream)).version)
    return yield* write(stream, { version: expected, snapshotVersion: expected }, prepared, options)
  })

  return { execute, save, append }
}
