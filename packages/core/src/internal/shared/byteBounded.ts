/** Effect's bounded `PubSub` counts items. This one is also full once the items that it holds reach a size. */
import type * as Effect from "effect/Effect"
import * as PubSub from "effect/PubSub"

interface Capacity {
  readonly items: number
  readonly bytes: number
}

const makeAtomic = <A>(capacity: Capacity, sizeOf: (item: A) => number): PubSub.PubSub.Atomic<A> => {
  const inner = PubSub.makeAtomicBounded<A>(capacity.items)
  /** The sizes of the items that were published last, oldest first, and their sum. */
  const sizes: Array<number> = []
  let bytes = 0

  const isFull = (): boolean => {
    // Subscribers take items in order, so those that are still held are the latest.
    while (sizes.length > inner.size()) bytes -= sizes.shift()!
    return inner.isFull() || bytes >= capacity.bytes
  }

  const publish = (item: A): boolean => {
    if (isFull() || !inner.publish(item)) return false
    sizes.push(sizeOf(item))
    bytes += sizes.at(-1)!
    return true
  }

  return {
    capacity: inner.capacity,
    isFull,
    publish,
    publishAll: (items) => {
      const all = Array.from(items)
      const refused = all.findIndex((item) => !publish(item))
      return refused === -1 ? [] : all.slice(refused)
    },
    isEmpty: () => inner.isEmpty(),
    size: () => inner.size(),
    slide: () => inner.slide(),
    subscribe: () => inner.subscribe(),
    replayWindow: () => inner.replayWindow()
  }
}

/** While it is full, publishers wait. */
export const byteBounded = <A>(capacity: Capacity, sizeOf: (item: A) => number): Effect.Effect<PubSub.PubSub<A>> =>
  PubSub.make({ atomicPubSub: () => makeAtomic(capacity, sizeOf), strategy: () => new PubSub.BackPressureStrategy() })
