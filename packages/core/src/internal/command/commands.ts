/** A repository's writes: load, decide, append, and what follows a conflict. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Metric from "effect/Metric"
import * as Result from "effect/Result"
import * as Aggregate from "../../Aggregate.ts"
import type { StreamId } from "../../Envelope.ts"
import {
  AggregateNotFound,
  DuplicateEventId,
  IdempotencyKeyReused,
  InvalidEvent,
  InvalidInput,
  type LimitExceeded,
  VersionConflict
} from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import type { EventStore } from "../../EventStore.ts"
import type {
  Appended,
  AppendOptions,
  Decision,
  ExecuteOptions,
  Receipt,
  WriteError,
  WriteOptions
} from "../../Repository.ts"
import type { Storage } from "../../Storage.ts"
import { refuseSecondUse } from "../context/keyUse.ts"
import * as metrics from "../context/metrics.ts"
import { missingEvent } from "../log/missing.ts"
import { copy } from "../model/folds/copies.ts"
import { badCount, badId, refuse } from "../model/limits.ts"
import { storedFingerprint } from "../model/storedKey.ts"
import { prepare } from "./drafts.ts"
import { isSameEvent, type Loaded, type Loader } from "./loader.ts"
import type { Recent } from "./recent.ts"
import { makeTurns } from "./turns.ts"
import type { Writer } from "./writer.ts"

type Drafts<Ev> = ReadonlyArray<Event.Draft<Ev>>

type ExecuteError = WriteError | AggregateNotFound | IdempotencyKeyReused

/** A repository's three ways to write, once the stream is known. */
interface Commands<State, Ev, E, R> {
  readonly execute: <E2, R2>(
    stream: StreamId,
    decide: Decision<State, Ev, E2, R2>,
    options: ExecuteOptions
  ) => Effect.Effect<Receipt<State, Ev>, E | E2 | ExecuteError, R | R2>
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
    options: AppendOptions
  ) => Effect.Effect<Appended<Ev>, E | WriteError, R>
}

const badDecision = (problem: string): Effect.Effect<never, InvalidInput> =>
  Effect.fail(new InvalidInput({ input: "decision", problem }))

/** An event's `make` throws on bad input, which is no bug, and so becomes a failure. */
const run = <State, Ev, E, R>(
  decide: Decision<State, Ev, E, R>,
  state: State
): Effect.Effect<Drafts<Ev>, E | InvalidInput | InvalidEvent, R> =>
  Effect.catchDefect(
    Effect.suspend((): Effect.Effect<Drafts<Ev>, E | InvalidInput, R> => {
      if (typeof decide !== "function")
        return badDecision("expected a function of the state, as in (state) => Result.succeed([event])")
      const decided = decide(state)
      if (Result.isResult(decided)) return Effect.fromResult(decided)
      if (Effect.isEffect(decided)) return decided
      return badDecision(
        typeof decided === "function"
          ? "it returned a function. Give it its arguments first, as in execute(id, deposit(900))"
          : "it must return a Result or an Effect, as in Result.succeed([event]), and cannot be async"
      )
    }),
    (defect) => (defect instanceof InvalidEvent ? Effect.fail(defect) : Effect.die(defect))
  )

const expectVersion = (stream: StreamId, expected: number, actual: number): Effect.Effect<void, VersionConflict> =>
  expected === actual ? Effect.void : Effect.fail(new VersionConflict({ stream, expected, actual }))

const badOptions = ({ expectedVersion, fingerprint, idempotencyKey }: ExecuteOptions) =>
  (idempotencyKey === undefined ? undefined : badId("idempotency key", idempotencyKey)) ??
  (fingerprint === undefined || typeof fingerprint === "string"
    ? undefined
    : new InvalidInput({ input: "fingerprint", problem: "expected a string" })) ??
  (expectedVersion === undefined ? undefined : badCount("expected version", expectedVersion))

/** A fingerprint may be a whole request, so only its digest is stored. */
const checked = (options: ExecuteOptions): Effect.Effect<ExecuteOptions, InvalidInput | LimitExceeded> => {
  const error = badOptions(options)
  if (error !== undefined) return Effect.fail(error)
  if (options.fingerprint === undefined) return Effect.succeed(options)
  return Effect.map(storedFingerprint(options.fingerprint), (fingerprint) => ({ ...options, fingerprint }))
}

export const makeCommands = <State, Ev extends Event.Tagged, E, R>(
  aggregate: Aggregate.Aggregate<State, Ev>,
  storage: Storage["Service"],
  store: EventStore["Service"],
  recent: Recent,
  { guess, load, resume }: Loader<State, Ev>,
  { recall, write }: Writer<Ev, E, R>
): Commands<State, Ev, E, R> => {
  const { conflictRetries, maxEventBytes } = storage.settings
  const turns = makeTurns()
  const conflicts = Metric.update(Metric.withAttributes(metrics.conflicts, { aggregate: aggregate.name }), 1)
  const countConflict = (error: unknown) => (error instanceof VersionConflict ? conflicts : Effect.void)

  const encode = (stream: StreamId, drafts: Drafts<Ev>) =>
    Effect.fromResult(prepare(aggregate.codec, stream, drafts, maxEventBytes))

  const withStateAsOf = (earlier: Appended<Ev>) =>
    Effect.map(load(earlier.stream, earlier.version), ({ state }): Receipt<State, Ev> => ({
      ...earlier,
      state: copy(aggregate.schema, state)
    }))

  /** Folds before it writes, so that an event which breaks the fold is never stored. */
  const foldAndWrite = (stream: StreamId, loaded: Loaded<State>, drafts: Drafts<Ev>) =>
    Effect.map(encode(stream, drafts), (prepared) => {
      const state = Aggregate.fold(
        aggregate,
        prepared.map(({ event }) => event),
        loaded.state
      )
      const commit = (options: ExecuteOptions) =>
        Effect.flatMap(write(stream, loaded, prepared, options), (appended) =>
          appended.replayed ? withStateAsOf(appended) : Effect.succeed({ ...appended, state })
        )
      return { commit, isEmpty: prepared.length === 0 }
    })

  /** The receipt of the command that has committed this idempotency key, if one has. */
  const replay = Effect.fnUntraced(function* (stream: StreamId, { fingerprint, idempotencyKey: key }: ExecuteOptions) {
    const earlier = key === undefined ? undefined : yield* store.findCommand(stream, key)
    if (key === undefined || earlier === undefined) return undefined
    if (earlier.fingerprint !== (fingerprint ?? null))
      return yield* new IdempotencyKeyReused({ stream, key, reason: "OtherFingerprint" })
    const receipt = yield* recall(stream, earlier)
    const lastFound = earlier.after + receipt.events.length
    return yield* lastFound < earlier.until ? missingEvent(stream, lastFound + 1) : withStateAsOf(receipt)
  })

  /**
   * Loads, decides and appends once. It gives the conflict if it lost a race. The state may be a guess from memory:
   * then a stored append proves the guess, and anything else stands only if the stream is found not to have moved.
   */
  const attempt = Effect.fnUntraced(function* <E2, R2>(
    stream: StreamId,
    decide: Decision<State, Ev, E2, R2>,
    options: ExecuteOptions,
    loaded: Loaded<State>,
    isGuess: boolean
  ) {
    // This comes after the load: whoever commits the key later also moves the stream, and so causes a conflict.
    const earlier =
      loaded.version > 0 && options.idempotencyKey !== undefined ? yield* replay(stream, options) : undefined
    if (earlier !== undefined) return earlier
    if (loaded.version === 0 && options.create !== true) return yield* new AggregateNotFound({ stream })
    yield* expectVersion(stream, options.expectedVersion ?? loaded.version, loaded.version)

    const planned = yield* Effect.exit(
      Effect.flatMap(run(decide, copy(aggregate.schema, loaded.state)), (drafts) =>
        foldAndWrite(stream, loaded, drafts)
      )
    )
    if (isGuess && (Exit.isFailure(planned) || planned.value.isEmpty)) {
      const { last, version } = yield* resume(stream, loaded.trail)
      if (!isSameEvent(last, loaded.last))
        return new VersionConflict({ stream, expected: loaded.version, actual: version })
    }
    const outcome = yield* Effect.result((yield* planned).commit(options))
    if (outcome._tag === "Failure" && outcome.failure instanceof VersionConflict) return outcome.failure
    // A rival with the same event ids may also have had the same key, or be what a guess has missed.
    const isResend = outcome._tag === "Success" ? outcome.success.replayed : outcome.failure instanceof DuplicateEventId
    if (!isResend) return yield* Effect.fromResult(outcome)
    const moved = isGuess
      ? new VersionConflict({ stream, expected: loaded.version, actual: loaded.version + 1 })
      : undefined
    return (yield* replay(stream, options)) ?? moved ?? (yield* Effect.fromResult(outcome))
  })

  /** Attempts until one does not lose, or the retries are used up. `lost` is the conflict that came before, if any. */
  const compete = Effect.fnUntraced(function* <E2, R2>(
    stream: StreamId,
    decide: Decision<State, Ev, E2, R2>,
    options: ExecuteOptions,
    place: "alone" | "in turn" | "in transaction",
    retriesLeft: number,
    lost?: VersionConflict
  ): Effect.fn.Return<Receipt<State, Ev>, E | E2 | ExecuteError, R | R2> {
    // Memory holds what is committed, which is not what a transaction sees.
    const remembers = place !== "in transaction"
    while (true) {
      // Those who lose queue up, and newcomers behind them. A transaction may not wait for a turn: it could deadlock.
      if (place === "alone" && (lost !== undefined || turns.isContended(stream))) {
        return yield* turns.inTurn(stream, compete(stream, decide, options, "in turn", retriesLeft, lost))
      }
      const trail = remembers ? recent.get(stream) : undefined
      const version = trail?.events.at(-1)?.version
      const isGuess = lost === undefined && version !== undefined && version === (options.expectedVersion ?? version)
      const loaded = yield* isGuess ? guess(trail!) : resume(stream, trail)
      if (remembers && !isGuess && loaded.version > 0) recent.set(stream, loaded.trail)
      // If the version has not moved, the transaction's isolation hides the winner and always will.
      if (!remembers && loaded.version === lost?.expected) return yield* lost

      const outcome = yield* attempt(stream, decide, options, loaded, isGuess)
      if (!(outcome instanceof VersionConflict)) return outcome
      yield* conflicts
      lost = outcome
      // A wrong guess is never the last word.
      if (retriesLeft-- <= 0 && !isGuess) return (yield* replay(stream, options)) ?? (yield* lost)
    }
  })

  const execute: Commands<State, Ev, E, R>["execute"] = (stream, decide, given) =>
    Effect.flatMap(checked(given), (options) =>
      Effect.flatMap(storage.inTransaction, (open) => {
        const command = compete(stream, decide, options, open ? "in transaction" : "alone", conflictRetries)
        const key = options.idempotencyKey
        return key === undefined ? command : Effect.tap(command, (receipt) => refuseSecondUse(storage, key, receipt))
      })
    )

  const save: Commands<State, Ev, E, R>["save"] = Effect.fnUntraced(function* (stream, expected, drafts, options) {
    yield* refuse(badCount("expected version", expected))
    // A stream that has come further is for the store to judge, since this may be a resend.
    const loaded = yield* drafts?.length === 0 ? load(stream) : load(stream, expected)
    yield* expectVersion(stream, expected, loaded.version)
    return yield* (yield* foldAndWrite(stream, loaded, drafts)).commit(options)
  }, Effect.tapError(countConflict))

  const append: Commands<State, Ev, E, R>["append"] = Effect.fnUntraced(function* (stream, expected, drafts, options) {
    yield* refuse(badCount("expected version", expected))
    if (options.follows !== undefined) yield* refuse(badId("event id", options.follows))
    const prepared = yield* encode(stream, drafts)
    if (prepared.length === 0) yield* expectVersion(stream, expected, (yield* load(stream)).version)
    const last = options.follows === undefined ? undefined : { id: options.follows }
    return yield* write(
      stream,
      { version: expected, snapshotVersion: expected, trail: undefined, last },
      prepared,
      options
    )
  }, Effect.tapError(countConflict))

  return { execute, save, append }
}
