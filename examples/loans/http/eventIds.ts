/** The ids of server-sent events, and where a client that sends one back as `Last-Event-ID` goes on. */
import { Effect, Option, Stream } from "effect"
import { type Envelope, type Repository, StreamRewound } from "eventfold"
import { Loan } from "../loan.ts"
import type { Loans } from "../repositories.ts"
import { Caller } from "./api.ts"

/** The version alone would not do: after a failover, another event may have it. */
export const eventIdOf = ({ id, version }: Envelope.Header): string => `${version}:${encodeURIComponent(id)}`

/** `subscribe` would refuse an event that the loan does not have too, but only after the status has been sent. */
export const resumeFrom = Effect.fnUntraced(function* (loans: Loans["Service"], id: string, lastEventId = "0") {
  const version = Number.parseInt(lastEventId)
  if (version === 0) return {}
  const seen = Option.getOrUndefined(yield* Stream.runHead(loans.history(id, { after: version - 1 })))
  if (seen === undefined || (lastEventId.includes(":") && lastEventId !== eventIdOf(seen)))
    return yield* new StreamRewound({ stream: { tenant: (yield* Caller).tenant, aggregate: Loan.name, id }, version })
  return { after: version, afterId: seen.id } satisfies Repository.SubscribeOptions
})
