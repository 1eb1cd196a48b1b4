import { Effect } from "effect"
import pg from "pg"

/** Emmett replaces these parsers of `pg` for the whole process. Its pools use `pg.types`, and the others the originals. */
const types = new pg.TypeOverrides()
const { INT8, JSON, JSONB } = pg.types.builtins
for (const type of [INT8, JSON, JSONB]) types.setTypeParser(type, pg.types.getTypeParser(type))

/** Ten connections, as eventfold has by default. */
export const openPool = (url: string, config: pg.PoolConfig = {}) =>
  Effect.acquireRelease(
    Effect.sync(() => new pg.Pool({ connectionString: url, max: 10, types, ...config }).on("error", () => {})),
    (pool) => Effect.promise(() => pool.end())
  )

/** The first value of the first row, or 0 if there is no row. */
export const numberFrom = async (pool: pg.Pool, text: string, ...values: Array<unknown>): Promise<number> =>
  Number((await pool.query({ text, values, rowMode: "array" })).rows[0]?.[0] ?? 0)

/** Gives the planner the statistics that autovacuum would have gathered on a database in use. */
export const analyse = (pool: pg.Pool): Promise<unknown> => pool.query("ANALYZE")
