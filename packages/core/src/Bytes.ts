/** For stores and publishers: cuts lists by the size of their items, so that a count of them never decides the memory. */

/**
 * The first items, up to and including the one that brings their sizes to `maxBytes`. So even an item that is larger
 * than that gets its turn.
 */
export const take = <A>(items: Iterable<A>, maxBytes: number, sizeOf: (item: A) => number): Array<A> =>
  split(items, maxBytes, sizeOf).next().value ?? []

/** All the items, in parts that each end as `take` does. No part is empty, and each is made only when it is asked for. */
export function* split<A>(
  items: Iterable<A>,
  maxBytes: number,
  sizeOf: (item: A) => number
): Generator<Array<A>, undefined> {
  let part: Array<A> = []
  let bytes = 0
  for (const item of items) {
    part.push(item)
    bytes += sizeOf(item)
    if (bytes < maxBytes) continue
    yield part
    part = []
    bytes = 0
  }
  if (part.length > 0) yield part
}
