/** The first and the last step of encrypting what is stored, for events and for executions alike. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { StorageError } from "../../../Errors.ts"
import { readImports, refuseDuringImport } from "../../catalog/imports.ts"
import { type Field, setState } from "../../catalog/personalFields.ts"
import type { Stores } from "../../context/stores.ts"
import { holdingWriters } from "../../history/holdingWriters.ts"
import { startTrail, type Trail } from "../../history/trail.ts"

export interface Guard {
  /** For each transaction of the work. */
  readonly trail: Trail
  /** Records the fields as encrypted. */
  readonly finish: Effect.Effect<void, StorageError>
}

const importedMeanwhile = (): StorageError =>
  new StorageError({
    reason: "Busy",
    problem: "an import has run during the encryption, and may have brought more values in the clear. Run this again"
  })

/** Returns once no writer can store the `open` fields in the clear any more. An import still can. */
export const guardFields = Effect.fnUntraced(function* (
  stores: Stores,
  open: ReadonlyArray<Field>,
  withdrawn: ReadonlyArray<Field> = []
): Effect.fn.Return<Guard, StorageError, Scope.Scope> {
  const { events } = stores
  const trail = yield* startTrail(stores)
  const countImports = Effect.map(readImports(events), ({ entries }) => entries)

  const guard = Effect.gen(function* () {
    yield* refuseDuringImport(events, "an encryption")
    yield* Effect.all([trail, setState(events, withdrawn, "withdrawn"), setState(events, open, "guarded")])
    return yield* countImports
  })
  const importsBefore = yield* holdingWriters(stores, guard)

  const finish = Effect.gen(function* () {
    yield* trail
    if ((yield* countImports) !== importsBefore) return yield* importedMeanwhile()
    yield* setState(events, open, "encrypted")
  })
  return { trail, finish: holdingWriters(stores, finish) }
})
