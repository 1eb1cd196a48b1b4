/**
 * An import that takes several transactions is recorded when it begins and when it ends. In between, also after a
 * crash, nobody else may write its streams. Both records are made with the epochs raised, so every writer learns of them.
 */
import * as Effect from "effect/Effect"
import type { StreamId } from "../../Envelope.ts"
import { StorageError } from "../../Errors.ts"
import { sha256 } from "../model/sha256.ts"
import { asObstacle } from "../shared/obstacles.ts"
import { readEntries, type Store } from "./entries.ts"

/** The streams that have all of the given fields. */
export type Streams = Partial<StreamId>

export interface Import {
  /** Identifies the input, and what was asked to be done with it. */
  readonly digest: string
  /** Whether it fills an empty storage, and brings the followers' checkpoints. */
  readonly isWhole: boolean
  /** Covers at least the streams that it writes. See `toHeld`. */
  readonly holds: ReadonlyArray<Streams>
}

type Entry = Import | { readonly ended: string }

export const importsSubject = "imports"

export interface Imports {
  readonly unfinished: Import | undefined
  /** Whether the log began with a whole import. */
  readonly hadWhole: boolean
  readonly entries: number
}

export const readImports = (store: Store): Effect.Effect<Imports, StorageError> =>
  Effect.map(readEntries<Entry>(store, importsSubject), (entries) => {
    const last = entries.at(-1)
    return {
      unfinished: last !== undefined && "digest" in last ? last : undefined,
      hadWhole: entries.some((entry) => "digest" in entry && entry.isWhole),
      entries: entries.length
    }
  })

/** Call it in a transaction that has raised the epochs, and has read `imports` since. */
export const recordImport = (store: Store, imports: Imports, entry: Entry): Effect.Effect<void, StorageError> =>
  store.catalog.add(importsSubject, imports.entries, JSON.stringify(entry))

export const isAmong = ({ aggregate, id, tenant }: Streams, stream: StreamId): boolean =>
  (tenant ?? stream.tenant) === stream.tenant &&
  (aggregate ?? stream.aggregate) === stream.aggregate &&
  (id ?? stream.id) === stream.id

/** The catalog keeps its entries for good, even after a purge. So it gets only a digest of a stream's id. */
export const toHeld = <S extends Streams>(streams: S): S =>
  streams.id === undefined ? streams : { ...streams, id: sha256(streams.id) }

export const holdsStream = (unfinished: Pick<Import, "holds"> | undefined, stream: StreamId): boolean => {
  if (unfinished === undefined) return false
  const held = toHeld(stream)
  return unfinished.holds.some((streams) => isAmong(streams, held))
}

/** `waiting` names what cannot go on. */
export const importUnfinished = (store: Store, waiting: string): StorageError => {
  const problem = `${waiting} has to wait for an import to finish. If that import has stopped, run it again with the same input`
  const hasEnded = Effect.isSuccess(Effect.suspend(() => refuseDuringImport(store, waiting)))
  return asObstacle(new StorageError({ reason: "Busy", problem }), hasEnded)
}

export const refuseDuringImport = (store: Store, waiting: string): Effect.Effect<void, StorageError> =>
  Effect.flatMap(readImports(store), ({ unfinished }) =>
    unfinished === undefined ? Effect.void : Effect.fail(importUnfinished(store, waiting))
  )
