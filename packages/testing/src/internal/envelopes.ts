import * as DateTime from "effect/DateTime"
import type { Envelope, StreamId } from "eventfold/Envelope"
import * as Event from "eventfold/Event"

/** The envelope that an event would have if version `n` were recorded `n` seconds into the year 2000. */
export const envelop = <Ev extends Event.Tagged>(
  stream: StreamId,
  version: number,
  draft: Event.Draft<Ev>
): Envelope<Ev> => {
  const recordedAt = DateTime.makeUnsafe(Date.UTC(2000, 0) + version * 1000)
  const given: { readonly id?: string | undefined; readonly occurredAt?: DateTime.DateTime | Date | undefined } =
    "_tag" in draft ? {} : draft
  return {
    id: given.id ?? `${stream.id}-${version}`,
    stream,
    version,
    recordedAt,
    occurredAt: DateTime.toUtc(DateTime.makeUnsafe(given.occurredAt ?? recordedAt)),
    metadata: {},
    event: Event.unwrap(draft)
  }
}
