/** The tables that are alike in PostgreSQL and SQLite, but for the spelling of their types. */
export const standardTables = (
  p: string,
  { int, text }: { readonly int: string; readonly text: string }
): Array<string> => [
  `CREATE UNIQUE INDEX ${p}events_id ON ${p}events (id, tenant)`,
  `CREATE UNIQUE INDEX ${p}events_command ON ${p}events (command_key, stream_id, aggregate, tenant)
  WHERE command_key IS NOT NULL`,
  `CREATE TABLE ${p}snapshots (
  tenant ${text} NOT NULL,
  aggregate ${text} NOT NULL,
  stream_id ${text} NOT NULL,
  version ${int} NOT NULL,
  shape ${text} NOT NULL,
  seal ${text} NOT NULL,
  state ${text} NOT NULL,
  PRIMARY KEY (stream_id, aggregate, tenant, version)
)`,
  `CREATE TABLE ${p}checkpoints (
  id ${text} NOT NULL PRIMARY KEY,
  name ${text} NOT NULL,
  version ${int} NOT NULL,
  role ${text} NOT NULL,
  definition ${text} NOT NULL,
  position ${int} NOT NULL,
  revision ${int} NOT NULL,
  error ${text}
)`,
  `CREATE TABLE ${p}view_rows (
  generation ${text} NOT NULL,
  tenant ${text} NOT NULL,
  row_key ${text} NOT NULL,
  full_key ${text},
  stream_version ${int} NOT NULL,
  value ${text},
  PRIMARY KEY (generation, tenant, row_key)
)`,
  `CREATE TABLE ${p}view_entries (
  generation ${text} NOT NULL,
  tenant ${text} NOT NULL,
  row_key ${text} NOT NULL,
  index_name ${text} NOT NULL,
  entry ${text} NOT NULL,
  PRIMARY KEY (generation, tenant, row_key, index_name, entry)
)`,
  // Every entry meets the condition. Only listings state it, so no planner can use this index to find a row by its key.
  `CREATE INDEX ${p}view_entries_order ON ${p}view_entries (generation, tenant, index_name, entry, row_key)
  WHERE length(entry) > 0`,
  `CREATE TABLE ${p}failures (
  subscriber ${text} NOT NULL,
  position ${int} NOT NULL,
  handler ${text} NOT NULL,
  event ${text} NOT NULL,
  error ${text} NOT NULL,
  failed_at ${int} NOT NULL,
  open ${int} NOT NULL,
  PRIMARY KEY (subscriber, position, handler)
)`,
  `CREATE TABLE ${p}leases (
  name ${text} NOT NULL PRIMARY KEY,
  owner ${text} NOT NULL,
  expires_at ${int} NOT NULL
)`
]
