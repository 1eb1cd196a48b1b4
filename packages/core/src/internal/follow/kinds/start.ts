/** Where a subscriber or a relay begins, by its option `from`. */
import * as Effect from "effect/Effect"
import { extentFrom, lastKept } from "../../log/lostPositions.ts"
import type { Policy } from "../policy.ts"

export const startFrom = (from: "start" | "now"): Policy<never>["start"] =>
  Effect.fnUntraced(function* ({ events }, startedAt = Infinity) {
    if (from === "start") return { position: 0 }
    const extent = yield* extentFrom(events, 0)
    return { position: lastKept(extent, Math.min(extent.head.position, startedAt)), mark: extent.head }
  })
