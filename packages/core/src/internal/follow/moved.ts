/** How a run learns that its checkpoint is out of date. */
import * as Data from "effect/Data"

/** Someone else changed the checkpoint. Whoever meets this reads it again. */
export class Moved extends Data.TaggedError("Moved") {}

export const isMoved = (error: unknown): error is Moved => error instanceof Moved
