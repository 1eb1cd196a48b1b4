/** The `KeyStore`. Reads that come together share a statement, and so do new keys. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { Fragment } from "effect/sql/Statement"
import { type Entry, type KeyStore, type Replacement, type SubjectId, subjectKey } from "eventfold/KeyStore"
import { type Column, subjectColumns } from "../dialect/fragments.ts"
import type { KeyRow, Shortcuts } from "../dialect/shortcuts.ts"
import type { Database } from "../session/database.ts"
import { shareOutsideTransactions, shareWrites } from "../session/sharing.ts"

/** Each takes eight parameters, and a condition that the planner looks up by itself. */
const replacementsInStatement = 100

/** The arguments of one call of `create`. */
type Creation = Parameters<KeyStore["Service"]["create"]>

const sizeOf = (subject: SubjectId): number => subjectKey(subject).length

/** Every writer takes its rows in this order, so that two do not deadlock. */
const inOrder = <A extends Entry>(entries: ReadonlyArray<A>): Array<A> => {
  const bySubject = Map.groupBy(entries, ({ subject }) => subjectKey(subject))
  return [...bySubject.keys()].sort().map((key) => bySubject.get(key)![0]!)
}

export const makeKeyStore = (database: Database, { createKeys, getKeys }: Shortcuts = {}): KeyStore["Service"] => {
  const { execute, names, select, sql, syntax } = database
  const keys = names("keys")

  const rowsOf = (subjects: ReadonlyArray<SubjectId>) =>
    getKeys !== undefined
      ? database.read(getKeys(subjects))
      : // A subquery looks each subject up by its key, whatever the statistics say of the table.
        select<KeyRow>(sql`
          SELECT n, (
            SELECT value FROM ${keys} k
            WHERE k.tenant = given.tenant AND k.kind = given.kind AND k.subject_id = given.subject_id
          ) FROM ${syntax.given([["n", "bigint", subjects.map((_, n) => n)], ...subjectColumns(subjects)])}`)

  const getAll = Effect.fnUntraced(function* (calls: ReadonlyArray<ReadonlyArray<SubjectId>>) {
    const values: Array<string | undefined> = []
    let offset = 0
    for (const part of syntax.split(calls.flat(), sizeOf)) {
      for (const [n, value] of yield* rowsOf(part)) values[offset + Number(n)] = value ?? undefined
      offset += part.length
    }
    let next = 0
    return calls.map((subjects) => subjects.map(() => values[next++]))
  })

  const insert = Effect.fnUntraced(function* (all: ReadonlyArray<Entry>) {
    for (const [tenant, entries] of Map.groupBy(all, ({ subject }) => subject.tenant)) {
      for (const part of syntax.split(entries, ({ subject, value }) => sizeOf(subject) + value.length)) {
        const columns: Array<Column> = [
          ...subjectColumns(part.map(({ subject }) => subject)).slice(1),
          ["value", "text", part.map(({ value }) => value)]
        ]
        yield* execute(sql`
          INSERT INTO ${keys} (tenant, kind, subject_id, value) ${syntax.rows(tenant, columns)}
          ${syntax.onConflict("tenant, kind, subject_id", [])}`)
      }
    }
  })

  const createAll = Effect.fnUntraced(function* (calls: ReadonlyArray<Creation>) {
    const offered = calls.flatMap(([entries]) => entries)
    if (createKeys === undefined) {
      yield* insert(inOrder(offered))
      return calls.map(() => false)
    }
    const skipsFlush = calls.every(([, options]) => options?.forCommit) && !(yield* database.inTransaction)
    const rows = yield* database.write(createKeys(inOrder(offered), skipsFlush))
    return calls.map(() => Number(rows[0]![0]) === offered.length)
  })

  const create = shareWrites(database, createAll)

  const replaceAll = (replacements: ReadonlyArray<Replacement>) => {
    const isOf = ({ subject: { id, kind, tenant } }: Replacement) =>
      sql`tenant = ${tenant} AND kind = ${kind} AND subject_id = ${id}`
    const cases = replacements.map((each) => sql`WHEN ${isOf(each)} THEN ${each.value}`)
    return execute(sql`
      UPDATE ${keys} SET value = CASE ${sql.join(" ", false)(cases)} END
      WHERE ${sql.or(replacements.map((each) => sql`(${isOf(each)} AND value = ${each.expected})`))}`)
  }

  return {
    storage: database.id,
    isCheckedByCommits: true,
    get: shareOutsideTransactions(database, getAll),
    create: (...creation) => create(creation),
    replace: (replacements) =>
      Effect.forEach(Arr.chunksOf(inOrder(replacements), replacementsInStatement), replaceAll, { discard: true }),
    list: ({ after, tenant }, limit) => {
      const conditions: Array<Fragment> = tenant === undefined ? [] : [sql`tenant = ${tenant}`]
      if (after !== undefined) {
        const key = [
          ["tenant", after.tenant] as const,
          ["kind", after.kind] as const,
          ["subject_id", after.id] as const
        ]
        conditions.push(syntax.beyond(key.slice(conditions.length), ">"))
      }
      return select<[string, string, string, string]>(sql`
        SELECT tenant, kind, subject_id, value FROM ${keys} WHERE ${sql.and(conditions)}
        ORDER BY tenant, kind, subject_id LIMIT ${limit}`).pipe(
        Effect.map((rows) => rows.map(([tenant, kind, id, value]) => ({ subject: { tenant, kind, id }, value })))
      )
    },
    remove: (subjects) =>
      Effect.forEach(
        syntax.split(subjects, sizeOf),
        (part) => execute(sql`${syntax.deleteByKey(keys, subjectColumns(part))}`),
        { discard: true }
      )
  }
}
