/** The inputs and results of `exportEvents` and `importEvents`, which are members of `Operations`. */
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Progress } from "./Projector.ts"

/** Everything, one tenant, or one stream. With a `stream`, an absent `tenant` means that the stream has none. */
export const Selection = Schema.Struct({
  tenant: Schema.optional(Schema.String),
  stream: Schema.optional(Schema.Struct({ aggregate: Schema.String, id: Schema.String }))
})
/** The type of `Selection`. */
export type Selection = typeof Selection.Type

/** Options of `exportEvents`. */
export interface ExportOptions extends Selection {
  /** Adds the keys of personal fields, unwrapped. Whoever has the export can then read those fields. */
  readonly keys?: boolean | undefined
  readonly onProgress?: ((progress: Progress) => Effect.Effect<void>) | undefined
}

/** How many events an import has dealt with in its present phase. The `total` is known once the input has been read. */
export interface ImportProgress {
  readonly phase: "reading" | "checking" | "storing"
  readonly events: number
  readonly total: number | undefined
}

/** Options of `importEvents`. The selection picks a part of the input. */
export interface ImportOptions<E = never> extends Selection {
  /**
   * Whether subscribers and relays get the imported events. By default, a whole export into an empty storage delivers
   * what its source had not, and any other import delivers nothing. `false` delivers nothing in either case. A whole
   * export that has subscribers or relays goes into a storage that has events only if this is set.
   */
  readonly deliver?: boolean | undefined
  /** Checks the input against the storage, and stores nothing. */
  readonly dryRun?: boolean | undefined
  /** Gets what the import is about to do, once the input has passed its checks. If it fails, nothing is stored. */
  readonly onChecked?: ((plan: ImportResult) => Effect.Effect<void, E>) | undefined
  readonly onProgress?: ((progress: ImportProgress) => Effect.Effect<void>) | undefined
}

/** What an import has done, or would do in a dry run. */
export const ImportResult = Schema.Struct({
  /** A `whole` import has kept the positions, and has brought the checkpoints and failures. */
  kind: Schema.Literals(["whole", "partial"]),
  /** Whether the input was an export of everything. Into a storage that has events, its import is still `partial`. */
  isWholeExport: Schema.Boolean,
  stored: Schema.Int,
  /** The events that the storage had already. */
  skipped: Schema.Int,
  keys: Schema.Int,
  tombstones: Schema.Int,
  /** The subjects that had a key in this storage, and that a tombstone of the input has made it forget. */
  forgotten: Schema.Int
})
/** The type of `ImportResult`. */
export type ImportResult = typeof ImportResult.Type
