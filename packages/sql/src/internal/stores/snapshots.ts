/** The `SnapshotStore`. */
import * as Effect from "effect/Effect"
import { StorageError } from "eventfold/Errors"
import type { SnapshotStore } from "eventfold/SnapshotStore"
import { type Int, ofStream } from "../dialect/fragments.ts"
import type { Streams } from "../dialect/streams.ts"
import type { Database } from "../session/database.ts"

export const makeSnapshotStore = (
  { execute, names, select, sql, syntax }: Database,
  streams: Streams
): SnapshotStore["Service"] => {
  const snapshots = names("snapshots")
  return {
    latest: Effect.fnUntraced(function* (stream, shape, until) {
      const [row] = yield* select<[Int, string, string, (string | null)?]>(streams.latestSnapshot(stream, shape, until))
      if (row === undefined) return undefined
      const [version, seal, state, problem] = row
      if (typeof problem === "string") return yield* new StorageError({ reason: "Failed", problem })
      return { version: Number(version), shape, seal, state }
    }),

    save: Effect.fnUntraced(function* (stream, { seal, shape, state, version }, keep) {
      yield* execute(sql`
        INSERT INTO ${snapshots} (tenant, aggregate, stream_id, version, shape, checksum, state)
        VALUES (${stream.tenant}, ${stream.aggregate}, ${stream.id}, ${version}, ${shape}, ${seal}, ${state})
        ${syntax.onConflict("stream_id, aggregate, tenant, version", ["shape", "checksum", "state"])}`)
      yield* execute(sql`
        DELETE FROM ${snapshots} WHERE ${ofStream(sql, stream)} AND version <= (SELECT version FROM (
          SELECT version FROM ${snapshots} WHERE ${ofStream(sql, stream)} ORDER BY version DESC LIMIT 1 OFFSET ${keep}
        ) surplus)`)
    })
  }
}
