/** The tables that a vendor's migrations create. An application's own tables may have the same prefix. */
export const tablesOf = (migrations: ReadonlyArray<ReadonlyArray<string>>): Array<string> =>
  migrations.flat().flatMap((statement) => /^CREATE TABLE (?:IF NOT EXISTS )?(\w+)/.exec(statement)?.[1] ?? [])
