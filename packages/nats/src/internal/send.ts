/** Sends messages to JetStream, many at a time but never two of one stream. */
import type { JetStreamClient } from "@nats-io/jetstream"
import { headers as makeHeaders } from "@nats-io/transport-node"
import * as Fnv1a from "effect/encoding/Fnv1a"
import { describeError, PublishError } from "eventfold/Errors"
import * as Message from "eventfold/Message"

const inFlight = 256

/** Well within the server's limit on a protocol line, past which it closes the connection. */
const maxSubject = 2048

/** Some servers look for their own headers anywhere in the header block, so no name or value may spell one. */
const defuse = (text: string): string => Message.escape(text, /n(?=ats-)/giu)

const subjectOf = ({ destination }: Message.Message): string =>
  destination.map((part) => Message.asToken(String(part)) || "%").join(".")

/** The two NATS packages may each have their own copy of the error classes, so errors are told apart by their fields. */
const explain = (error: unknown, message: Message.Message): Pick<PublishError, "reason" | "problem"> => {
  const { cause, code, message: text, name } = Object(error)
  const subject = subjectOf(message)
  if (name === "JetStreamNotEnabled" || Object(cause).name === "NoResponders") {
    return {
      reason: "Rejected",
      problem: `no JetStream stream takes the subject "${subject}". Create one, or change the destination`
    }
  }
  if (name === "TimeoutError") {
    return {
      reason: "Unavailable",
      problem: `no acknowledgement came for "${subject}". Is the broker stalled, or does no JetStream stream take that subject?`
    }
  }
  const tooLarge = [10054, 10097].includes(code) || String(text).includes("max_payload")
  if (tooLarge)
    return { reason: "Rejected", problem: `the message for "${subject}" is too large for the broker (${text})` }
  return {
    reason: name === "JetStreamApiError" && Object(error).status < 500 ? "Rejected" : "Unavailable",
    problem: describeError(error)
  }
}

/**
 * A message goes only when the one before it in its stream has been acknowledged, since the broker may refuse one and
 * take the next. Gives the error of the first message that was not acknowledged, if there is one.
 */
export const sendAll = async (
  client: JetStreamClient,
  messages: ReadonlyArray<Message.Message>,
  signal: AbortSignal
): Promise<PublishError | undefined> => {
  const acknowledged = messages.map(() => false)
  let failure: { readonly index: number; readonly why: ReturnType<typeof explain> } | undefined

  const send = async (index: number): Promise<void> => {
    const message = messages[index]!
    const subject = subjectOf(message)
    let why: ReturnType<typeof explain>
    try {
      if (subject.length === 0 || subject.length > maxSubject) {
        why = {
          reason: "Rejected",
          problem: `a subject has 1 to ${maxSubject} characters, and this one has ${subject.length}`
        }
      } else {
        const headers = makeHeaders()
        for (const [name, value] of Object.entries(message.headers)) headers.append(defuse(name), defuse(value))
        // JetStream drops duplicates across all of a stream's subjects, and another relay may send this event to another.
        await client.publish(subject, message.body, {
          msgID: defuse(`${message.id}@${Fnv1a.hash32(subject).toString(16)}`),
          headers
        })
        acknowledged[index] = true
        return
      }
    } catch (error) {
      why = explain(error, message)
    }
    if (index < (failure?.index ?? Infinity)) failure = { index, why }
  }

  // What comes before a failure is still sent, so that the failure is the first gap.
  const isWanted = (index: number): boolean => !signal.aborted && index < (failure?.index ?? Infinity)
  const streams = Map.groupBy([...messages.keys()].slice(1), (index) => messages[index]!.key).values()
  const sender = async (): Promise<void> => {
    for (const stream of streams) for (const index of stream) if (isWanted(index)) await send(index)
  }

  // The first goes alone: while a relay is stuck on it, its retries send nothing else again and again.
  if (messages.length > 0) await send(0)
  await Promise.all(Array.from({ length: Math.min(inFlight, messages.length) }, sender))
  return failure && new PublishError({ ...failure.why, acknowledged: acknowledged.indexOf(false) })
}
