/** Which keys a stored text or event needs. Finding that out needs no key itself. */
import type { StoredEvent } from "../../EventStore.ts"
import type { SubjectId } from "../../KeyStore.ts"
import { contentOf } from "../model/acts.ts"
import { sealedTextOf } from "../codec/personal/executions.ts"
import { parseSealed } from "../codec/personal/sealed.ts"

export interface Need extends SubjectId {
  readonly keyId: string
}

/** It gives nothing for a text whose list of seals is damaged. */
export const needsOfText = (tenant: string, sealed: string): Array<Need> | undefined =>
  parseSealed(sealed)?.seals.map(({ id, key, kind }) => ({ tenant, kind, id, keyId: key }))

/**
 * The same for an event. A repair needs the keys of the original that it has kept, and that may well be damaged, since it
 * is what a bug has stored.
 */
export const needsOf = (event: Pick<StoredEvent, "name" | "payload" | "stream">): Array<Need> | undefined => {
  const content = contentOf(event)
  const text = typeof content.payload === "string" ? sealedTextOf(content) : undefined
  const needs = text === undefined ? [] : needsOfText(content.stream.tenant, text)
  return needs ?? (content === event ? undefined : [])
}
