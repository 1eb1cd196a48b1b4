/**
 * After a rewind, a process puts back the entries that it has read, since its code still relies on them. But some entries
 * describe stored data, and that has gone back in time with them.
 */
import { parseJson } from "../codec/json.ts"
import { importsSubject } from "./imports.ts"
import * as personal from "./personalFields.ts"

/** The catalog's list that names the key store. */
export const keyStoreSubject = "key store"

/** What takes the place of an entry that a rewind has lost, if anything does. */
export const entryToPutBack = (subject: string, entry: string): string | undefined => {
  // The key store's header, or a part of the imported events, may be gone too.
  if (subject === keyStoreSubject || subject === importsSubject) return undefined
  if (subject !== personal.subject) return entry

  // An entry with `versions` declares fields. Any other may record an encryption whose rewrites are lost.
  const { fields, versions }: personal.Entry = parseJson(entry)
  if (versions !== undefined) return entry
  return JSON.stringify({
    fields: fields.map((field) => (field.state === "encrypted" ? { ...field, state: "guarded" } : field))
  })
}
