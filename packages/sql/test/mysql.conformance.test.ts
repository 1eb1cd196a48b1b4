import { Layer } from "effect"
import { SqlClient } from "effect/sql"
import { SqlStorage } from "eventfold/sql"
import { Conformance } from "eventfold/testing"
import { mysqlScratch, mysqlUrl } from "../../../test/support/databases.ts"

Conformance.suite<SqlClient.SqlClient>("MySQL", {
  skip: mysqlUrl === undefined,
  layer: (settings) => Layer.provideMerge(SqlStorage.layer(settings), mysqlScratch()),
  concurrentWriters: true,
  raisePositions: (position) =>
    SqlClient.SqlClient.use((sql) => sql`INSERT INTO eventfold_log VALUES (${position}, '', '', '', 1, 0)`)
})
