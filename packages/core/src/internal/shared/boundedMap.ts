/** A map that is bounded in bytes. When it is full, the values that were put in longest ago go first. */
export interface BoundedMap<A> {
  readonly get: (key: string) => A | undefined
  readonly set: (key: string, value: A) => void
  readonly delete: (key: string) => void
}

export const makeBoundedMap = <A>(maxBytes: number, bytesOf: (value: A) => number): BoundedMap<A> => {
  const values = new Map<string, A>()
  let total = 0

  const remove = (key: string): void => {
    const value = values.get(key)
    if (value === undefined) return
    total -= bytesOf(value)
    values.delete(key)
  }

  return {
    get: (key) => values.get(key),
    set: (key, value) => {
      remove(key)
      if (bytesOf(value) > maxBytes) return
      values.set(key, value)
      total += bytesOf(value)
      if (total <= maxBytes) return
      // A Map finds its first entry slowly after many deletions, so room is made for many at once.
      for (const oldest of values.keys()) {
        if (total <= 0.9 * maxBytes || oldest === key) break
        remove(oldest)
      }
    },
    delete: remove
  }
}
