/**
 * After a rewind, a process puts back the entries that it has read, since its code still relies on them. But some entries
 * describe stored data, and that has gone back in time with them.
 */
import { parseJson } from "../codec/json.ts"
import { importsSubject } from "./imports.ts"
import * as personal from "./personalFields.ts"

/** The catalog's list that names the key store. */
export const keyStoreSubject = "key store"

export interface KeyStoreEntry {
  readonly store: string
  /** Whether it was outside the events' database when it was recorded. */
  readonly isApart: boolean
}

/** What takes the place of an entry that a rewind has lost, if anything does. */
export const entryToPutBack = (subject: string, entry: string): string | undefined => {
  // Some of the imported events may be gone too.
  if (subject === importsSubject) return undefined
  // A key store in the same database has lost its identity too.
  if (subject === keyStoreSubject) return (parseJson(entry) as KeyStoreEntry).isApart ? entry : undefined
  if (subject !== personal.subject) return entry

  // The rewind may have undone an encryption, and older code may have stored values in the clear since.
  const { fields, versions }: personal.Entry = parseJson(entry)
  return JSON.stringify({
    fields: fields.map((field) => (field.state === "encrypted" ? { ...field, state: "guarded" } : field)),
    versions
  })
}
