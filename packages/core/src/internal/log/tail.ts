/** Reads the log page by page, and waits at its head for more. */
import * as Effect from "effect/Effect"
import type { StorageError } from "../../Errors.ts"
import { type EventStore, type Head, rewound } from "../../EventStore.ts"
import { quietly } from "../shared/wakeUps.ts"

/** Where a reader stands. `nextPage` moves it on. */
export interface Tail {
  /** The last position that it has read. */
  after: number
  /** The last head that it has seen. */
  head: Head
}

/**
 * Waits until the log has positions above the tail, and reads a page of them. It fails with the reason `Rewound` if the
 * database has gone back in time since the tail's head.
 */
export const nextPage = Effect.fnUntraced(function* <Page extends { readonly position: number }, E, Stop>(
  events: EventStore["Service"],
  tail: Tail,
  wakeUp: Effect.Effect<void, Stop>,
  readPage: (after: number, head: Head) => Effect.Effect<Page, E>
): Effect.fn.Return<Page, E | Stop | StorageError> {
  while (tail.head.position <= tail.after) {
    const head = yield* quietly(events.markedHead)
    if (head.rewindsNoticed !== tail.head.rewindsNoticed) return yield* rewound(tail.head)
    tail.head = head
    if (head.position <= tail.after) yield* wakeUp
  }
  const page = yield* readPage(tail.after, tail.head)
  tail.after = page.position
  return page
})
