/** Finds the events that hold a subject's data. It reads only the subject's own streams, and needs no key. */
import * as Effect from "effect/Effect"
import { streamKey } from "../../../Envelope.ts"
import type { StorageError } from "../../../Errors.ts"
import type { StoredEvent } from "../../../EventStore.ts"
import type { SubjectId } from "../../../KeyStore.ts"
import { lastActText } from "../../catalog/lastAct.ts"
import type { Stores } from "../../context/stores.ts"
import { lastVersion } from "../../log/pages.ts"
import { limits } from "../../model/limits.ts"
import { streamsOf, subjectsOf } from "../../personal/subjects.ts"

export interface Holdings {
  readonly events: number
  readonly streams: number
  /** The first event of each name in each stream. */
  readonly firsts: ReadonlyArray<Pick<StoredEvent, "name" | "stream" | "version">>
  /** How far each stream was read, and the last act before that. */
  readonly readUntil: ReadonlyMap<string, number>
  readonly lastAct: string
}

/** Given an earlier result, it reads only what has been appended since, unless history has changed meanwhile. */
export const findHoldings = Effect.fnUntraced(function* (
  { events: store, views }: Stores,
  subject: SubjectId,
  earlier?: Holdings
): Effect.fn.Return<Holdings, StorageError> {
  const act = yield* lastActText(views)
  const kept = earlier?.lastAct === act ? earlier : undefined
  const nameIn = ({ name, stream }: Holdings["firsts"][number]): string => `${name} ${streamKey(stream)}`
  const firsts = new Map(kept?.firsts.map((event) => [nameIn(event), event]))
  const readUntil = new Map(kept?.readUntil)
  let events = kept?.events ?? 0

  for (const stream of yield* streamsOf(views, subject)) {
    for (let more = true; more;) {
      const after = readUntil.get(streamKey(stream)) ?? 0
      const page = yield* store.readStream(stream, { after, until: lastVersion }, limits.pageRows)
      for (const event of page.events) {
        if (!subjectsOf(event).some(({ id, kind }) => id === subject.id && kind === subject.kind)) continue
        events++
        if (!firsts.has(nameIn(event))) firsts.set(nameIn(event), { stream, version: event.version, name: event.name })
      }
      readUntil.set(streamKey(stream), page.events.at(-1)?.version ?? after)
      more = page.more
    }
  }
  const streams = new Set(Array.from(firsts.values(), ({ stream }) => streamKey(stream))).size
  return { events, streams, firsts: [...firsts.values()], readUntil, lastAct: act }
})
