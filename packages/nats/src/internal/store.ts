/** Stores one message in JetStream, and tells an acknowledgement from what only looks like one. */
import { jetstream, type JetStreamPublishOptions, type PubAck } from "@nats-io/jetstream"
import { headers as makeHeaders, type NatsConnection } from "@nats-io/transport-node"
import * as Fnv1a from "effect/encoding/Fnv1a"
import * as Message from "eventfold/Message"
import {
  codes,
  explainPublishing,
  type Failure,
  fieldsOf,
  foreignReply,
  isForbidden,
  hasNoResponders,
  rejected,
  unavailable
} from "./errors.ts"

/** Gives `undefined` if the broker has stored the message, now or earlier. */
export type Store = (message: Message.Message) => Promise<Failure | undefined>

/** Publishes one and the same message, with these options. */
type Publish = (options: Partial<JetStreamPublishOptions>) => Promise<PubAck>

/** Well within the server's limit on a protocol line, past which it closes the connection. */
const maxSubject = 2048

/** Some servers look for their own headers anywhere in the header block, so no name or value may contain "Nats-". */
const escapeNatsPrefix = (text: string): string => Message.escape(text, /n(?=ats-)/giu)

const subjectOf = ({ destination }: Message.Message): string =>
  destination.map((part) => Message.asToken(String(part)) || "%").join(".")

/**
 * A cluster of nats-server 2.10 notes a message's id before it replicates the message. Until the message is stored, it
 * answers that id with "duplicate" and the sequence number 0. If storing fails, it goes on doing so for the whole
 * duplicate window.
 */
const isOnlyNoted = ({ duplicate, seq }: PubAck): boolean => duplicate && seq === 0

/**
 * Publishes a message whose id the cluster has only noted. First it sends a copy with a condition that cannot hold. The
 * cluster refuses that copy only after it has dealt with all earlier messages, so an id that is still only noted after
 * that will never be stored. Such an id is replaced by the next of `id~1`, `id~2` and so on. A resend tries the same ids
 * in the same order, and so is still dropped as a duplicate.
 */
const publishPastNotedIds = async (publish: Publish, id: string, signal: AbortSignal): Promise<PubAck> => {
  try {
    return await publish({ expect: { lastSequence: Number.MAX_SAFE_INTEGER } })
  } catch (error) {
    if (fieldsOf(error).code !== codes.wrongLastSequence) throw error
  }
  let reply = await publish({ msgID: id })
  for (let suffix = 1; isOnlyNoted(reply) && !signal.aborted; suffix++)
    reply = await publish({ msgID: `${id}~${suffix}` })
  return reply
}

/** Each request to the broker waits five seconds at most, which is the client's default. */
export const makeStore = (connection: NatsConnection, signal: AbortSignal): Store => {
  // Each package has its own release of their common core, whose types differ in parts that are not used here.
  const client = jetstream(connection as unknown as Parameters<typeof jetstream>[0])

  /** In a cluster, nobody listens on a stream's subjects while the stream has no leader. */
  const explainNoResponders = async (subject: string): Promise<Failure> => {
    const mayExist = async (): Promise<boolean> => {
      const { streams } = await client.jetstreamManager(false)
      return streams
        .names(subject)
        .next()
        .then(
          (names) => names.length > 0,
          (error) => !hasNoResponders(error) && !isForbidden(error)
        )
    }
    return connection.info?.cluster !== undefined && (await mayExist())
      ? unavailable(`the JetStream stream for "${subject}" has no leader`)
      : rejected(`no JetStream stream takes the subject "${subject}". Create one, or change the destination`)
  }

  return async (message) => {
    const subject = subjectOf(message)
    if (subject.length === 0 || subject.length > maxSubject)
      return rejected(`a subject has 1 to ${maxSubject} characters, and this one has ${subject.length}`)

    const publish: Publish = (options) => {
      const headers = makeHeaders()
      for (const [name, value] of Object.entries(message.headers))
        headers.append(escapeNatsPrefix(name), escapeNatsPrefix(value))
      return client.publish(subject, message.body, { ...options, headers })
    }
    // JetStream drops duplicates across all of a stream's subjects, and another relay may send this event to another.
    const id = escapeNatsPrefix(`${message.id}@${Fnv1a.hash32(subject).toString(16)}`)
    try {
      let reply = await publish({ msgID: id })
      if (isOnlyNoted(reply)) reply = await publishPastNotedIds(publish, id, signal)
      if (typeof reply.stream !== "string") return foreignReply(subject)
      return reply.seq > 0 ? undefined : unavailable(`the broker has not stored the message for "${subject}"`)
    } catch (error) {
      return hasNoResponders(error) ? explainNoResponders(subject) : explainPublishing(error, subject)
    }
  }
}
