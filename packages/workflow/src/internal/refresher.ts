/** Follows the log for what other processes do to executions, so that one read serves any number of waiters. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { describeError } from "eventfold/Errors"
import { EventStore } from "eventfold/EventStore"
import { Storage } from "eventfold/Storage"
import { Finished, Requested, SignalReceived, StatusChanged } from "../ExecutionEvent.ts"
import { aggregateName, keyOf } from "./definitions.ts"
import { supervised } from "./retry.ts"
import { listen } from "./time.ts"

const filter = {
  aggregates: [aggregateName],
  names: [StatusChanged, SignalReceived, Requested, Finished].map(({ name }) => name)
}

interface Copies {
  /** The keys of those in use. */
  readonly open: Effect.Effect<ReadonlyArray<string>>
  /** Reads on, if that copy is in use and below this version. */
  readonly refresh: (key: string, version: number) => Effect.Effect<unknown, { readonly _tag: string }>
}

/** Gives the wrapper for a wait. The log is followed only while there is one. */
export const makeRefresher = Effect.fnUntraced(function* (copies: Copies) {
  const [storage, store] = [yield* Storage, yield* EventStore]
  const wanted = Latch.makeUnsafe()
  let waits = 0

  /** One execution that cannot be read must not keep the others from being refreshed. */
  const refresh = (versions: Iterable<readonly [string, number]>) =>
    Effect.forEach(
      versions,
      ([key, version]) =>
        Effect.catch(copies.refresh(key, version), (error) =>
          error._tag === "StorageError" ? Effect.fail(error) : Effect.logError(describeError(error))
        ),
      { concurrency: 16, discard: true }
    )

  const follow = Effect.gen(function* () {
    yield* wanted.await
    const wakeUp = yield* listen(storage)
    let after = yield* store.head
    yield* refresh((yield* copies.open).map((key) => [key, Infinity]))
    for (yield* wakeUp; waits > 0; yield* wakeUp) {
      for (const until = yield* store.head; after < until;) {
        const { events, position } = yield* store.readLog({ after, until }, 1000, filter)
        yield* refresh(new Map(events.map(({ stream, version }) => [keyOf({ ...stream, stream: stream.id }), version])))
        after = position
      }
    }
  })
  yield* Effect.forkScoped(storage.detach(supervised("Following executions", Effect.scoped(follow))))

  return <A>(wait: Effect.Effect<A>): Effect.Effect<A> =>
    Effect.acquireUseRelease(
      Effect.sync(() => waits++ === 0 && wanted.openUnsafe()),
      () => wait,
      () => Effect.sync(() => void (--waits === 0 && wanted.closeUnsafe()))
    )
})
