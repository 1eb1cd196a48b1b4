import { Layer } from "effect"
import { SqlClient } from "effect/sql"
import { SqlStorage } from "eventfold/sql"
import { Conformance } from "eventfold/testing"
import { sqliteScratch } from "../../../test/support/databases.ts"

Conformance.suite<SqlClient.SqlClient>("SQLite", {
  layer: (settings) => Layer.provideMerge(SqlStorage.layer(settings), sqliteScratch()),
  concurrentWriters: false,
  // The table is empty, and has no counter but its highest rowid.
  raisePositions: (position) =>
    SqlClient.SqlClient.use((sql) =>
      sql.unsafe(`CREATE TRIGGER raise AFTER INSERT ON eventfold_events WHEN new.position = 1
        BEGIN UPDATE eventfold_events SET position = ${position + 1} WHERE position = 1; END`)
    )
})
