/** Limits how many handlers run at once, and shares that limit so that no kind of work can shut out another. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

/** What an attempt is for: an event of the present batch, a parked event, or a key whose last attempt failed. */
export type Kind = "new" | "parked" | "failing"

export interface Slots {
  /** Waits for a slot, and holds it while `attempt` runs. */
  readonly use: <A, E, R>(kind: Kind, attempt: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
  /** Open while no new event waits for a slot. */
  readonly room: Latch.Latch
}

/** The kinds take turns, and each is served in order. Failing keys get half of the slots at most, since they often hang. */
export const makeSlots = (size: number): Slots => {
  const limits = { new: size, parked: size, failing: Math.max(1, size >> 1) }
  const running = { new: 0, parked: 0, failing: 0 }
  const waiting = { new: new Set<Latch.Latch>(), parked: new Set<Latch.Latch>(), failing: new Set<Latch.Latch>() }
  /** The kind that has gone longest without a slot is first. */
  const turns: Array<Kind> = ["new", "parked", "failing"]
  const room = Latch.makeUnsafe(true)

  const isFree = (kind: Kind): boolean =>
    running.new + running.parked + running.failing < size && running[kind] < limits[kind]

  /** Gives a latch that opens once the slot is taken. */
  const enter = (kind: Kind): Latch.Latch => {
    const ticket = Latch.makeUnsafe(isFree(kind))
    if (ticket.isOpen()) running[kind]++
    else waiting[kind].add(ticket)
    if (waiting.new.size > 0) room.closeUnsafe()
    return ticket
  }

  const handOver = (): Effect.Effect<unknown> => {
    const kind = turns.find((kind) => waiting[kind].size > 0 && isFree(kind))
    if (kind === undefined) return Effect.void
    turns.push(...turns.splice(turns.indexOf(kind), 1))
    const [ticket] = waiting[kind]
    waiting[kind].delete(ticket!)
    running[kind]++
    return ticket!.open
  }

  const leave = (kind: Kind, ticket: Latch.Latch): Effect.Effect<unknown> => {
    if (!waiting[kind].delete(ticket)) running[kind]--
    return Effect.andThen(handOver(), () => (waiting.new.size === 0 ? room.open : Effect.void))
  }

  return {
    room,
    use: (kind, attempt) =>
      Effect.acquireUseRelease(
        Effect.sync(() => enter(kind)),
        (ticket) => ticket.whenOpen(attempt),
        (ticket) => leave(kind, ticket)
      )
  }
}
