/**
 * Stores blocks of events, each in a transaction. Two transactions are open at a time, so that the database can work on
 * both, but they take their places in the log one after the other. Meanwhile the block before them gets its positions.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { StorageError } from "../../../Errors.ts"
import type { Stores } from "../../context/stores.ts"
import type { Piece } from "./pieces.ts"

type Check = Effect.Effect<void, StorageError>

export interface BlockWriter<E> {
  /** Gives what is to be stored of a block. `earlier` waits until the blocks before it are stored. */
  readonly prepare: (
    block: ReadonlyArray<Piece>,
    earlier: Effect.Effect<void, E | StorageError>
  ) => Effect.Effect<ReadonlyArray<Piece>, E | StorageError>
  /** Runs in the block's transaction, and passes `turn` on to `EventStore.insert`. */
  readonly insert: (pieces: ReadonlyArray<Piece>, turn: Check) => Effect.Effect<void, E | StorageError>
  readonly onStored: (block: ReadonlyArray<Piece>, pieces: ReadonlyArray<Piece>) => Effect.Effect<void>
}

const lost = (): StorageError =>
  new StorageError({
    reason: "Rewound",
    problem: "the database has lost events that this import had stored. Run it again"
  })

/** A database that has the last of these events has all that were committed before it. */
const stillHas = ({ events }: Stores, { events: own, stream }: Piece): Check =>
  Effect.flatMap(events.findIds([{ id: own.at(-1)!.id, stream }]), ([found]) =>
    found ? Effect.void : Effect.fail(lost())
  )

/**
 * Each transaction checks that the one before it is still there, and the first runs `isIntact`. So a failover leaves no hole
 * in an import. Gives the check for the transaction that comes after the last.
 */
export const storeBlocks = Effect.fnUntraced(function* <E>(
  stores: Stores,
  blocks: Iterable<ReadonlyArray<Piece>>,
  writer: BlockWriter<E>,
  isIntact: Check
) {
  const { events, settings, storage } = stores
  let previous = { committed: Effect.void, ended: Effect.void as Effect.Effect<void, E | StorageError>, isIntact }
  let beforePrevious = previous

  for (const block of blocks) {
    const before = previous
    const pieces = yield* writer.prepare(block, before.ended)
    if (pieces.length === 0) {
      yield* Effect.andThen(before.ended, writer.onStored(block, pieces))
      continue
    }
    const [begun, committed] = [yield* Deferred.make<void>(), yield* Deferred.make<void>()]
    const turn = Effect.andThen(before.committed, before.isIntact)
    const store = Effect.gen(function* () {
      const body = Effect.andThen(Deferred.succeed(begun, undefined), writer.insert(pieces, turn))
      yield* storage.transaction(body, { share: "application", abandonAfter: settings.leaseDuration })
      yield* writer.onStored(block, pieces)
      yield* Deferred.succeed(committed, undefined)
      // So a block has ended only when all before it have.
      yield* before.ended
      // The events get their positions now, and not all at the end.
      yield* Effect.andThen(events.head, storage.notify("events"))
    })
    const ended = Fiber.join(yield* Effect.forkScoped(store))
    // Where only one transaction can be open, the next must not begin ahead of this one, for which it would wait.
    const hasBegun = Effect.raceFirst(Deferred.await(begun), ended)
    yield* Effect.all([hasBegun, Effect.raceFirst(before.committed, before.ended), beforePrevious.ended], {
      concurrency: 3
    })
    beforePrevious = before
    previous = { committed: Deferred.await(committed), ended, isIntact: stillHas(stores, pieces.at(-1)!) }
  }
  return yield* Effect.as(previous.ended, previous.isIntact)
}, Effect.scoped)
