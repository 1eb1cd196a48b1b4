import * as Effect from "effect/Effect"
import type { Checkpoint, CheckpointStore } from "eventfold/CheckpointStore"
import type { Database } from "./database.ts"
import type { Int } from "./dialect.ts"

type Row = [
  id: string,
  name: string,
  role: Checkpoint["role"],
  definition: string,
  position: Int,
  revision: Int,
  error: string | null
]

export const makeCheckpointStore = (database: Database): CheckpointStore["Service"] => {
  const { dialect, execute, names, select, sql } = database
  const checkpoints = names("checkpoints")

  const list: CheckpointStore["Service"]["list"] = (name) =>
    select<Row>(sql`
      SELECT id, name, role, definition, position, revision, error FROM ${checkpoints}
      WHERE ${name === undefined ? sql`true` : sql`name = ${name}`}`).pipe(
      Effect.map((rows) =>
        rows.map(([id, name, role, definition, position, revision, error]) => ({
          id,
          name,
          role,
          definition: JSON.parse(definition),
          position: Number(position),
          revision: Number(revision),
          error
        }))
      )
    )

  const toRow = ({ definition, ...rest }: Checkpoint) => ({
    ...rest,
    version: definition.version,
    definition: JSON.stringify(definition)
  })

  return {
    storage: database.id,
    list,
    lock: (name, mode) => Effect.andThen(database.write(dialect.lockFollower(name, mode)), list(name)),
    create: (checkpoint) => Effect.asVoid(execute(sql`INSERT INTO ${checkpoints} ${sql.insert(toRow(checkpoint))}`)),
    compareAndSet: ({ id, position, revision }, next) => {
      const update = sql`
        UPDATE ${checkpoints} SET ${sql.update(toRow(next), ["id", "name"])}
        WHERE id = ${id} AND revision = ${revision} AND position = ${position}`
      return Effect.map(database.write(dialect.count(update)), (count) => count > 0)
    },
    remove: (id) => Effect.asVoid(execute(sql`DELETE FROM ${checkpoints} WHERE id = ${id}`))
  }
}
