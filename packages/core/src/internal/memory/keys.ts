/** The `KeyStore` in memory. */
import type { Entry, KeyStore, SubjectId } from "../../KeyStore.ts"
import type { Database, OnRollback } from "./database.ts"
import type { Tables } from "./tables.ts"

export const makeKeyStore = ({ run, storage }: Database, entries: Tables["keys"]): KeyStore["Service"] => {
  const valueOf = (subject: SubjectId): string | undefined => entries.get({ subject })?.value

  const change = ({ id, kind, tenant }: SubjectId, value: string | undefined, onRollback: OnRollback): void => {
    const subject = { tenant, kind, id }
    const set = (value: string | undefined): void =>
      value === undefined ? entries.delete({ subject }) : entries.set({ subject, value })
    const old = valueOf(subject)
    onRollback(() => set(old))
    set(value)
  }

  return {
    storage: storage.id,
    isCheckedByCommits: true,
    get: (subjects) => run(() => subjects.map(valueOf)),
    create: (offered) =>
      run((onRollback) => {
        let tookAll = true
        for (const { subject, value } of offered) {
          if (valueOf(subject) === undefined) change(subject, value, onRollback)
          else tookAll = false
        }
        return tookAll
      }),
    replace: (replacements) =>
      run((onRollback) => {
        for (const { expected, subject, value } of replacements) {
          if (valueOf(subject) === expected) change(subject, value, onRollback)
        }
      }),
    list: ({ after, tenant }, limit) =>
      run(() => {
        const start = after ?? (tenant === undefined ? undefined : { tenant, kind: "", id: "" })
        const page: Array<Entry> = []
        for (const entry of entries.after(start && { subject: start })) {
          if (page.length === limit || entry.subject.tenant !== (tenant ?? entry.subject.tenant)) break
          page.push(entry)
        }
        return page
      }),
    remove: (subjects) => run((onRollback) => subjects.forEach((subject) => change(subject, undefined, onRollback)))
  }
}
