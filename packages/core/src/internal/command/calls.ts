/** What `Repository`, `Boundary` and the workflow journal do alike before the loop. */
import * as Effect from "effect/Effect"
import { InvalidInput, type LimitExceeded, type NotAllowed } from "../../Errors.ts"
import type { ExecuteOptions } from "../../Repository.ts"
import { isTraced } from "../context/metadata.ts"
import { refuseInHandler } from "../follow/handlers.ts"
import { badCount, badId } from "../model/limits.ts"
import type { Streams } from "./streams.ts"

export const badOptions = ({
  expectedVersion,
  fingerprint,
  idempotencyKey
}: ExecuteOptions): InvalidInput | LimitExceeded | undefined =>
  (idempotencyKey === undefined ? undefined : badId("idempotency key", idempotencyKey)) ??
  (fingerprint === undefined || typeof fingerprint === "string"
    ? undefined
    : new InvalidInput({ input: "fingerprint", problem: "expected a string" })) ??
  (expectedVersion === undefined ? undefined : badCount("expected version", expectedVersion))

/** Refuses a write from a projection's code, and gives any other its span. */
export const asCommand = <A, E, R>(
  name: string,
  attributes: () => Record<string, unknown>,
  work: Effect.Effect<A, E, R>
): Effect.Effect<A, E | NotAllowed, R> =>
  Effect.withFiber((fiber) => {
    const allowed = Effect.andThen(refuseInHandler, work)
    if (!isTraced(fiber)) return allowed
    return Effect.withSpan(allowed, `eventfold.${name}`, { attributes: attributes(), captureStackTrace: false })
  })

/** The same for a write that is known by one stream. It also counts the command. */
export const asCommandOn = <A, E, R>(
  name: string,
  { aggregate, countCommand }: Streams,
  id: string,
  work: Effect.Effect<A, E, R>
): Effect.Effect<A, E | NotAllowed, R> =>
  asCommand(
    name,
    () => ({ "eventfold.aggregate": aggregate.name, "eventfold.stream": id }),
    Effect.andThen(countCommand, work)
  )
