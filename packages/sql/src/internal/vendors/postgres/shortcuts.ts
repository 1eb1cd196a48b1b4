/** PostgreSQL takes longer to plan these statements than to run them, so they are functions, which keep their plans. */
import type { SqlClient } from "effect/sql/SqlClient"
import type { StreamId } from "eventfold/Envelope"
import type { SubjectId } from "eventfold/KeyStore"
import { slotOf } from "../../dialect/commits.ts"
import { streamIdColumns, subjectColumns } from "../../dialect/fragments.ts"
import type { Shortcuts } from "../../dialect/shortcuts.ts"
import { arrayOf, arraysOf } from "./arrays.ts"
import { functionsOf, joinJson } from "./functions.ts"
import { makeViewShortcuts } from "./viewShortcuts.ts"

const streamsOf = (items: ReadonlyArray<{ readonly stream: StreamId }>): Array<string> =>
  arraysOf(streamIdColumns(items.map(({ stream }) => stream)))

const subjectsOf = (subjects: ReadonlyArray<SubjectId>): Array<string> => arraysOf(subjectColumns(subjects))

export const makeShortcuts = (sql: SqlClient, prefix: string): Shortcuts => {
  const caller = functionsOf(sql, prefix)
  const [readStreams, findCommands] = [caller("read_streams"), caller("find_commands")]
  const [latestSnapshots, saveSnapshots] = [caller("latest_snapshots"), caller("save_snapshots")]
  const [getKeys, createKeys] = [caller("get_keys"), caller("create_keys")]

  return {
    readStreams: (ranges, maxBytes) =>
      readStreams(
        ...streamsOf(ranges),
        arrayOf(ranges.map(({ after }) => after)),
        arrayOf(ranges.map(({ after, until }) => until - after)),
        maxBytes
      ),
    findCommands: (wanted) => findCommands(...streamsOf(wanted), arrayOf(wanted.map(({ key }) => key))),
    latestSnapshots: (wanted) =>
      latestSnapshots(
        ...streamsOf(wanted),
        arrayOf(wanted.map(({ shape }) => shape)),
        arrayOf(wanted.map(({ until }) => until))
      ),
    saveSnapshots: (saves) =>
      saveSnapshots(
        ...streamsOf(saves),
        arrayOf(saves.map(({ snapshot }) => snapshot.version)),
        arrayOf(saves.map(({ snapshot }) => snapshot.shape)),
        arrayOf(saves.map(({ snapshot }) => snapshot.seal)),
        joinJson(saves.map(({ snapshot }) => snapshot.state)),
        arrayOf(saves.map(({ keep }) => keep)),
        arrayOf(saves.map(({ stream }) => slotOf(stream.aggregate))),
        arrayOf(saves.map(({ snapshot }) => snapshot.epoch ?? null))
      ),
    getKeys: (subjects) => getKeys(...subjectsOf(subjects)),
    createKeys: (entries, skipsFlush) =>
      createKeys(
        ...subjectsOf(entries.map(({ subject }) => subject)),
        arrayOf(entries.map(({ value }) => value)),
        skipsFlush
      ),
    ...makeViewShortcuts(sql, prefix)
  }
}
