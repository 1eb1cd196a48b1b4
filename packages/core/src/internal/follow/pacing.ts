/**
 * While the log grows quickly, a worker that went on at once would commit many small batches, and take the database's
 * time from the commands. So it lets events gather first. A row that changes several times is then written once.
 */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { StallClock } from "../shared/realTime.ts"

/** A worker that has come by fewer positions than this goes on at once. */
const manyPositions = 50

const [millisForEach, longestMillis] = [0.15, 100]

/** Gives a function to call each time that the worker is at the head. It waits in proportion to the way that it has come. */
export const makePacer = (): ((position: number) => Effect.Effect<void>) => {
  let previous = Infinity
  return (position) => {
    const distance = position - previous
    previous = position
    if (distance < manyPositions) return Effect.void
    return StallClock.use((clock) => clock.sleep(Duration.millis(Math.min(distance * millisForEach, longestMillis))))
  }
}
