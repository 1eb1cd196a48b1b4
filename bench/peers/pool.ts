import { Effect } from "effect"
import pg from "pg"

/** Ten connections, as eventfold has by default. */
export const openPool = (url: string, config: pg.PoolConfig = {}) =>
  Effect.acquireRelease(
    Effect.sync(() => new pg.Pool({ connectionString: url, max: 10, ...config }).on("error", () => {})),
    (pool) => Effect.promise(() => pool.end())
  )

/** The first value of the first row, or 0 if there is no row. */
export const numberFrom = async (pool: pg.Pool, text: string, ...values: Array<unknown>): Promise<number> =>
  Number((await pool.query({ text, values, rowMode: "array" })).rows[0]?.[0] ?? 0)
