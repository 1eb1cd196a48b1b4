/** The one place that knows every vendor. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { InvalidSetting } from "eventfold/Errors"
import type { Vendor } from "../dialect/vendor.ts"
import { mysql } from "./mysql/vendor.ts"
import { postgres } from "./postgres/vendor.ts"
import { sqlite } from "./sqlite/vendor.ts"

export const vendorOf = (sql: SqlClient): Effect.Effect<Vendor, InvalidSetting> =>
  sql.onDialectOrElse({
    pg: () => Effect.succeed(postgres),
    mysql: () => Effect.succeed(mysql),
    sqlite: () => Effect.succeed(sqlite),
    orElse: () => {
      const problem = `expected PostgreSQL, MySQL, MariaDB or SQLite, and not ${sql.driver}`
      return Effect.fail(new InvalidSetting({ setting: "SqlClient", problem }))
    }
  })
