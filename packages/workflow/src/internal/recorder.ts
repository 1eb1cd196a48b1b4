/** The only way in which a run writes. Each write is decided on the stream's last state, so it fences a run that lost. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Semaphore from "effect/Semaphore"
import { describeError, type LimitExceeded, NotAllowed, StorageError } from "eventfold/Errors"
import type { ExecutionEvent, StepRecorded } from "../ExecutionEvent.ts"
import type { Copy, Decide, Journal, JournalError } from "./journal.ts"
import { within } from "./limits.ts"
import { persistently } from "./retry.ts"
import { evolve, type State } from "./state.ts"

/** Why an execution cannot go on with this code. */
export interface Departure {
  readonly error: string
}

export interface Recorder {
  readonly state: () => State
  /** In a transaction, the state that it sees, which may hold a commit whose reply was lost. Otherwise `state`. */
  readonly current: Effect.Effect<State>
  /** Whether nothing has stopped the run. */
  readonly isGoing: () => boolean
  readonly isOurs: (state: State) => boolean
  /** Fails for an event that is too large. `note` and `record` die for one. */
  readonly fits: (event: ExecutionEvent) => Effect.Effect<void, LimitExceeded>
  /** Keeps an event for the next write. */
  readonly note: (event: ExecutionEvent) => Effect.Effect<void>
  /** Returns once the event is stored. If the run has stopped or lost the execution, it interrupts the caller. */
  readonly record: (event: ExecutionEvent) => Effect.Effect<void>
  /** Like `record` in a transaction, which must not commit if the step has a result already. */
  readonly recordOnce: (event: typeof StepRecorded.Type) => Effect.Effect<void>
  /** Writes what was noted, and then what `last` decides, unless the execution is lost. */
  readonly flush: (last?: Decide) => Effect.Effect<void, JournalError>
  /** Stops the run, to be replayed later, and interrupts the caller. */
  readonly halt: (error?: JournalError) => Effect.Effect<never>
  /** Stops the run because its code does not fit the record. Nothing is compensated, and it waits to be resumed. */
  readonly depart: (problem: string) => Effect.Effect<void>
  /** Done once the run has been stopped. It fails if running it again at once would not help. */
  readonly stopped: Deferred.Deferred<Departure | undefined, JournalError>
}

/** Unlike `Effect.interrupt`, this cannot be caught. */
export const interruptSelf: Effect.Effect<never> = Effect.withFiber((fiber) =>
  Effect.interruptible(Effect.andThen(Fiber.interrupt(fiber), Effect.never))
)

/** Keeps an append of the largest results within the storage's limit. */
const maxBatch = 20

export const makeRecorder = (journal: Journal, copy: Copy, worker: string): Recorder => {
  const { storage } = journal
  const noted: Array<ExecutionEvent> = []
  const writing = Semaphore.makeUnsafe(1)
  const stopped = Deferred.makeUnsafe<Departure | undefined, JournalError>()
  const state = (): State => copy.known.state
  const isGoing = (): boolean => !Deferred.isDoneUnsafe(stopped)
  const isOurs = ({ summary }: State): boolean => summary.worker === worker

  const write = (events: ReadonlyArray<ExecutionEvent>, last?: Decide) =>
    journal.change(copy, (state, at) =>
      isOurs(state) ? [...events, ...(last?.(events.reduce(evolve, state), at) ?? [])] : []
    )

  /** Steps that end together share an append. Events stay noted until it succeeds, even if their step is interrupted. */
  const writeNoted = Effect.fnUntraced(function* (last?: Decide) {
    for (let left = noted.length; left > 0 || last !== undefined;) {
      const batch = noted.slice(0, Math.min(left, maxBatch))
      left -= batch.length
      yield* write(batch, left === 0 ? last : undefined)
      noted.splice(0, batch.length)
      if (left === 0) return
    }
  })
  const flush: Recorder["flush"] = (last) => persistently(writing.withPermit(writeNoted(last)), isGoing)

  const halt: Recorder["halt"] = (error) =>
    Effect.andThen(
      error === undefined || error instanceof StorageError
        ? Deferred.succeed(stopped, undefined)
        : Deferred.fail(stopped, error),
      interruptSelf
    )

  const depart: Recorder["depart"] = (problem) =>
    Effect.asVoid(
      Deferred.succeed(stopped, { error: describeError(`${problem} Deploy code that fits, and resume it`) })
    )

  const fits: Recorder["fits"] = (event) =>
    within(`an event ("${event._tag}", setting maxEventBytes)`, event, storage.settings.maxEventBytes)

  const note: Recorder["note"] = (event) =>
    Effect.suspend(() =>
      isGoing() ? Effect.map(Effect.orDie(fits(event)), () => void noted.push(event)) : interruptSelf
    )

  /**
   * Writes an event in the caller's transaction, and says whether it counted. A rollback must drop the event, so it is
   * not noted. The noted events go with it and stay noted, so that a later write repeats them after a rollback.
   */
  const joinTransaction = Effect.fnUntraced(function* (event: ExecutionEvent) {
    if (!isGoing()) return yield* interruptSelf
    yield* Effect.orDie(fits(event))
    let counts = false
    const last: Decide = (state) => ((counts = evolve(state, event) !== state), [event])
    return isOurs(yield* write(noted.slice(0, maxBatch), last)) ? counts : yield* halt()
  }, Effect.catch(halt))

  const record: Recorder["record"] = Effect.fnUntraced(function* (event) {
    if (yield* storage.inTransaction) return yield* Effect.asVoid(joinTransaction(event))
    yield* note(event)
    yield* flush()
    if (!isOurs(state())) yield* halt()
  }, Effect.catch(halt))

  const recordOnce: Recorder["recordOnce"] = Effect.fnUntraced(function* (event) {
    if (yield* joinTransaction(event)) return
    const operation = `A second run of step ${JSON.stringify(event.step)}`
    yield* halt(new NotAllowed({ operation, problem: "inside a transaction" }))
  })

  const current = Effect.flatMap(storage.inTransaction, (open) =>
    open ? Effect.catch(journal.read(copy), halt) : Effect.sync(state)
  )

  return { state, current, isGoing, isOurs, fits, note, record, recordOnce, flush, halt, depart, stopped }
}
