/**
 * Wraps the loop, so that it writes nothing for a tenant whose purge has begun, nothing to a stream that an import holds,
 * and no personal field in the clear.
 *
 * Each restriction begins by raising the epochs. So a process that has yet to hear of one has its commit refused, and
 * learns of it then. One may also have been lifted since the process looked, so it looks again before it refuses.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { empty } from "../../Commit.ts"
import { describeStream } from "../../Envelope.ts"
import type { InvalidEvent } from "../../Errors.ts"
import { holdsStream, importUnfinished } from "../catalog/imports.ts"
import { whyNotStored } from "../catalog/personalFields.ts"
import { removeStrayKeys } from "../history/strayKeys.ts"
import { tenantClosed } from "../log/closedTenants.ts"
import { type Basis, basisOf } from "./bases.ts"
import { type Attempt, type Change, changesIn, conflict, type StreamPart } from "./command.ts"
import type { Steps } from "./loop.ts"

const isClosed = (part: StreamPart): boolean =>
  part.stream.tenant !== "" && basisOf(part).closed?.byName.has(part.stream.tenant) === true

/** A refused commit may have made keys after the purge had removed the others. Holding the epoch keeps the tenant closed. */
const removeLateKeys = ({ stream, streams: { committer, keys } }: StreamPart, { aggregate, epoch }: Basis) =>
  committer.events.commit({ ...empty, epochs: [{ aggregate, epoch }] }).pipe(
    Effect.flatMap((outcome) => (outcome === "committed" ? removeStrayKeys(keys, stream.tenant) : Effect.void)),
    committer.storage.transaction,
    Effect.ignore
  )

const refuseIfStillClosed = Effect.fnUntraced(function* ({ command, lost }: Attempt, part: StreamPart) {
  const { aggregate, tenant } = part.stream
  const basis = yield* command.committer.bases.refresh(aggregate)
  const closure = basis.closed?.byName.get(tenant)
  if (closure === undefined) return
  if (closure === "purged" && lost !== undefined) yield* removeLateKeys(part, basis)
  return yield* tenantClosed(tenant, closure)
})

/** Code from before a field became personal would store it in the clear. */
const whyInTheClear = ({ guarded }: Basis, { streams }: StreamPart, change?: Change): InvalidEvent | undefined =>
  whyNotStored(guarded, streams.aggregate, change?.stored)

const seemsRestricted = (part: StreamPart, change?: Change): boolean => {
  const basis = basisOf(part)
  return holdsStream(basis.unfinished, part.stream) || whyInTheClear(basis, part, change) !== undefined
}

export const withRestrictions = <E, R>(attempt: Attempt, steps: Steps<E, R>): Steps<unknown, R> => {
  const { committer, streams } = attempt.command

  const load = () => {
    const closed = streams.find(isClosed)
    return closed === undefined ? steps.load() : Effect.andThen(refuseIfStillClosed(attempt, closed), steps.load)
  }

  const commit: Steps<unknown, R>["commit"] = (decided) => {
    if (streams.some(isClosed)) return Effect.succeed(conflict("postponed"))
    const changes = changesIn(decided)
    const index = streams.findIndex((part, index) => seemsRestricted(part, changes[index]))
    if (index === -1) return steps.commit(decided)

    const part = streams[index]!
    return Effect.flatMap(committer.bases.refresh(part.stream.aggregate), (basis) => {
      if (holdsStream(basis.unfinished, part.stream))
        return Effect.fail(importUnfinished(committer.events, describeStream(part.stream)))
      // Like any refusal of the events, this one stands only if what they were decided on still holds.
      const error = whyInTheClear(basis, part, changes[index])
      return commit(error === undefined ? decided : { seen: decided.seen, changes: Exit.fail(error) })
    })
  }

  return { load, decide: steps.decide, commit }
}
