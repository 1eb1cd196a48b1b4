/**
 * What the client's errors mean. The two NATS packages may each have their own copy of the error classes, so errors are
 * told apart by their fields.
 */
import * as Predicate from "effect/Predicate"
import { describeError, type PublishError } from "eventfold/Errors"

/** Why a message was not acknowledged. */
export type Failure = Pick<PublishError, "reason" | "problem">

export const rejected = (problem: string): Failure => ({ reason: "Rejected", problem })
export const unavailable = (problem: string): Failure => ({ reason: "Unavailable", problem })

/** JetStream's error codes. `idInProcess` has the status 409, but is temporary. */
export const codes = { messageTooLarge: 10054, wrongLastSequence: 10071, headersTooLarge: 10097, idInProcess: 10158 }

export const fieldsOf = (error: unknown): Readonly<Record<string, unknown>> => (Predicate.isObject(error) ? error : {})

/** Whether the error, or its cause, has one of these names. */
const isNamed = (error: unknown, ...names: ReadonlyArray<string>): boolean =>
  [error, fieldsOf(error).cause].some((each) => names.includes(String(fieldsOf(each).name)))

/** Whether nobody listens on the subject. */
export const hasNoResponders = (error: unknown): boolean => isNamed(error, "NoResponders")

export const isForbidden = (error: unknown): boolean => isNamed(error, "PermissionViolationError")

/** Node's codes for a certificate that fails its check, and for a handshake that the server refuses. */
const tlsCodes = /CERT|UNABLE_TO_VERIFY|INVALID_(CA|PURPOSE)|^ERR_O?SSL_/

/** The client has only these words for a server without TLS, and for a certificate's file that is missing. */
const tlsMessages = /does not support 'tls'|requires tls|doesn't exist/

export const explainConnecting = (error: unknown): Failure => {
  const { cause, code, message } = fieldsOf(error)
  const isRefusal =
    isNamed(error, "AuthorizationError", "UserAuthenticationExpiredError", "InvalidArgumentError") ||
    tlsCodes.test(String(code ?? fieldsOf(cause).code)) ||
    tlsMessages.test(String(message))
  return (isRefusal ? rejected : unavailable)(`cannot connect to NATS. ${describeError(error)}`)
}

export const foreignReply = (subject: string): Failure =>
  rejected(`the reply on "${subject}" is not from JetStream. Does another subscriber answer on that subject?`)

export const explainPublishing = (error: unknown, subject: string): Failure => {
  const { code, message, name, status } = fieldsOf(error)
  if (name === "TimeoutError") {
    return unavailable(
      `no acknowledgement came for "${subject}". Is the broker stalled, or does no JetStream stream take that subject?`
    )
  }
  // The client could not parse the reply. Its error would quote it, and a reply may echo the event.
  if (name === "SyntaxError" || name === "TypeError") return foreignReply(subject)
  if (code === codes.messageTooLarge || code === codes.headersTooLarge || String(message).includes("max_payload"))
    return rejected(`the message for "${subject}" is too large for the broker (${message})`)
  // The status 429 means that the stream is overloaded, which is temporary.
  const isClientError = typeof status === "number" && status < 500 && status !== 429
  const isRefusal = name === "JetStreamApiError" && isClientError && code !== codes.idInProcess
  return (isRefusal || isForbidden(error) || name === "JetStreamNotEnabled" ? rejected : unavailable)(
    describeError(error)
  )
}
