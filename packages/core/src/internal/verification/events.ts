/** Decodes stored events as their aggregates and followers would. */
import type * as Aggregate from "../../Aggregate.ts"
import { describeStream } from "../../Envelope.ts"
import type * as Event from "../../Event.ts"
import * as EventCodec from "../../EventCodec.ts"
import type { StoredEvent } from "../../EventStore.ts"
import type * as Follower from "../../Follower.ts"
import type { Finding } from "../../Verification.ts"

export const makeEventCheck = (
  byName: ReadonlyMap<string, Aggregate.Any>,
  followers: ReadonlyArray<Follower.Any>
): ((stored: StoredEvent) => ReadonlyArray<Finding>) => {
  const unknown = new Set<string>()
  const readers = new Map<Event.Any, { readonly owner: string; readonly decoder: EventCodec.Decoder<unknown> }>()
  for (const { decoder, kind, name } of followers)
    for (const event of decoder.events ?? [])
      readers.set(event, { owner: `${kind} "${name}"`, decoder: EventCodec.make([event]) })
  const followed = Map.groupBy(readers, ([event]) => event.name)

  return (stored: StoredEvent): ReadonlyArray<Finding> => {
    const { stream, version } = stored
    const unreadable = (message: string): Finding => ({ kind: "UnreadableEvent", stream, version, message })
    const aggregate = byName.get(stream.aggregate)
    const read = aggregate?.codec.decode(stored)
    if (read?._tag === "Failure") return [unreadable(read.failure.message)]

    const findings = (followed.get(stored.name) ?? []).flatMap(([event, { decoder, owner }]) => {
      const read = aggregate?.events.includes(event) ? undefined : decoder.decode(stored)
      return read?._tag === "Failure" ? [unreadable(`${read.failure.message} (in ${owner})`)] : []
    })
    if (aggregate !== undefined || unknown.has(stream.aggregate)) return findings
    unknown.add(stream.aggregate)
    const message = `No aggregate is named ${JSON.stringify(stream.aggregate)}, so nothing can load ${describeStream(stream)} or its like`
    return [{ kind: "UnknownAggregate", stream, version, message }, ...findings]
  }
}
