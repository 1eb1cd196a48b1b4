import { Layer } from "effect"
import { SqlClient } from "effect/sql"
import { SqlStorage } from "eventfold/sql"
import { Conformance } from "eventfold/testing"
import { postgresScratch, postgresUrl } from "../../../test/support/databases.ts"

Conformance.suite<SqlClient.SqlClient>("PostgreSQL", {
  skip: postgresUrl === undefined,
  layer: (settings) => Layer.provideMerge(SqlStorage.layer(settings), postgresScratch()),
  concurrentWriters: true,
  raisePositions: (position) =>
    SqlClient.SqlClient.use((sql) => sql`INSERT INTO eventfold_log VALUES (${position}, 1, 1, '', '', '')`)
})
