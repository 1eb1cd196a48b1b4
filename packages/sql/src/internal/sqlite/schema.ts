/** SQLite has one writer at a time, so an event's rowid is its position from the start. */
import type { Vendor } from "../dialect.ts"
import { fillCatalog, standardChanges } from "../format2.ts"
import { standardTables } from "../standardTables.ts"
import { unfinished } from "./fingerprints.ts"

export const migrations: Vendor["migrations"] = (p) => [
  [
    `CREATE TABLE ${p}events (
  position INTEGER PRIMARY KEY,
  tenant TEXT NOT NULL,
  aggregate TEXT NOT NULL,
  stream_id TEXT NOT NULL,
  version INTEGER NOT NULL,
  id TEXT NOT NULL,
  name TEXT NOT NULL,
  schema_version INTEGER NOT NULL,
  recorded_at INTEGER NOT NULL,
  occurred_at INTEGER,
  command_key TEXT,
  command_fingerprint TEXT,
  command_size INTEGER,
  metadata TEXT NOT NULL,
  payload TEXT NOT NULL,
  UNIQUE (stream_id, aggregate, tenant, version)
)`,
    ...standardTables(p, { text: "TEXT", int: "INTEGER" })
  ],
  [
    ...standardChanges(p, { text: "TEXT", int: "INTEGER" }),
    fillCatalog(p, "json_object('aggregate', aggregate, 'tenancy', tenancy, 'events', json_array(name))"),
    `UPDATE ${p}failures AS f SET tenant = e.tenant, aggregate = e.aggregate, stream_id = e.stream_id
FROM ${p}events e WHERE e.position = f.position`,
    `UPDATE ${p}migrations SET name = '${unfinished}'
WHERE migration_id = 2 AND EXISTS (SELECT 1 FROM ${p}events WHERE command_fingerprint IS NOT NULL)`
  ]
]
