/**
 * To tell the size of a text, MySQL has to read all of it. A reader that asked for a thousand large items each time, and
 * got the four that fit, would have each of them read hundreds of times. So after a page that ended early, the next one
 * asks for only twice as many as that one had. This is kept here, by where the next page begins, since a reader that
 * pages by a cursor has nowhere to keep it.
 */

export interface PageLengths {
  /** How many items to ask for, when a caller wants `limit` from this place on. */
  readonly at: (place: string, limit: number) => number
  /** Notes that a page of only `length` items has ended at this place. */
  readonly endedEarly: (place: string, length: number) => void
}

/** More than there are readers at one time. A forgotten place costs only time. */
const maxPlaces = 4096

export const makePageLengths = (): PageLengths => {
  const lengths = new Map<string, number>()
  return {
    at: (place, limit) => Math.min(limit, lengths.get(place) ?? limit),
    endedEarly: (place, length) => {
      lengths.set(place, Math.max(1, 2 * length))
      if (lengths.size > maxPlaces) lengths.delete(lengths.keys().next().value!)
    }
  }
}
