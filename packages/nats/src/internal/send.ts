/** Sends messages to JetStream, many at a time but never two of one stream. */
import { PublishError } from "eventfold/Errors"
import type { Message } from "eventfold/Message"
import type { Failure } from "./errors.ts"
import type { Store } from "./store.ts"

const inFlight = 256

/**
 * A message goes only when the one before it in its stream has been acknowledged, since the broker may refuse one and
 * take the next. Gives the error of the first message that was not acknowledged, if there is one.
 */
export const sendAll = async (
  store: Store,
  messages: ReadonlyArray<Message>,
  signal: AbortSignal
): Promise<PublishError | undefined> => {
  const acknowledged = messages.map(() => false)
  let failure: { readonly index: number; readonly why: Failure } | undefined

  const send = async (index: number): Promise<void> => {
    const why = await store(messages[index]!)
    if (why === undefined) acknowledged[index] = true
    else if (index < (failure?.index ?? Infinity)) failure = { index, why }
  }

  // Messages before a failed one are still sent, so that the failed one is the first without an acknowledgement.
  const isWanted = (index: number): boolean => !signal.aborted && index < (failure?.index ?? Infinity)
  const streams = Map.groupBy([...messages.keys()].slice(1), (index) => messages[index]!.key).values()
  const sender = async (): Promise<void> => {
    for (const stream of streams) for (const index of stream) if (isWanted(index)) await send(index)
  }

  // The first message is sent alone. If a relay is stuck on it, each retry then sends only that one.
  if (messages.length > 0) await send(0)
  await Promise.all(Array.from({ length: Math.min(inFlight, messages.length) }, sender))
  return failure && new PublishError({ ...failure.why, acknowledged: acknowledged.indexOf(false) })
}
