/** Turns any error, with its causes, into one line that is safe to store and to log. */
import * as Cause from "effect/Cause"
import * as Predicate from "effect/Predicate"

const encoder = new TextEncoder()

/**
 * The codes of errors whose messages quote values: the standard's class 22, and three of MySQL's. A handler's error
 * does not pass through a storage, so they cannot be left to the SQL dialects.
 */
const codesThatQuoteValues = /^(22[0-9A-Z]{3}$|ER_(DUP_ENTRY|PARSE_ERROR|TRUNCATED_WRONG_VALUE))/

type Fields = Readonly<Record<string, unknown>>

const fieldsOf = (error: unknown): Fields => (Predicate.isObject(error) ? error : {})

const oneLine = (text: unknown): string =>
  typeof text === "string" ? text.slice(0, 4096).replace(/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]+/gu, " ") : ""

/** What an error without a message can still tell: a code such as `ECONNRESET`, or an HTTP status. */
const codeOf = ({ code, statusCode, status = statusCode }: Fields): string => {
  if (typeof code === "string" && /^[A-Z][A-Z_]+$/.test(code)) return oneLine(code)
  return typeof status === "number" && Number.isInteger(status) && status >= 400 && status < 600
    ? `status ${status}`
    : ""
}

/** Many tagged errors and clients have no message of their own, and keep the real error under one of these names. */
const wrappedIn = ({ error, reason }: Fields): unknown =>
  [error, reason].find((inner) => typeof fieldsOf(inner).message === "string")

/** One error of a chain, and the next. */
const readError = (error: unknown): { readonly label: string; readonly message: string; readonly cause?: unknown } => {
  if (typeof error === "string" || typeof error === "number") return { label: "", message: oneLine(String(error)) }
  const fields = fieldsOf(Cause.isCause(error) ? Cause.squash(error) : error)
  const { _tag, code, message, name } = fields
  const label = oneLine(_tag ?? name)
  if (typeof code === "string" && codesThatQuoteValues.test(code))
    return { label, message: code.startsWith("22") ? `SQLSTATE ${code}` : code }
  const cause = fields.cause ?? (error instanceof AggregateError ? error.errors[0] : undefined)
  return oneLine(message) === ""
    ? { label, message: codeOf(fields), cause: cause ?? wrappedIn(fields) }
    : { label, message: oneLine(message), cause }
}

/** What `Effect.try` and `Effect.tryPromise` wrap an error in. It says less than the wrapped error, so it is left out. */
const wrapper = /^UnknownError: An error occurred in Effect\.try(Promise)?$/

const maxCauses = 8

/** `includesCauses` picks out the errors whose message already describes their whole chain. */
export const errorLine = (error: unknown, includesCauses: (error: unknown) => boolean): string => {
  const parts: Array<string> = []
  for (let depth = 0; depth <= maxCauses && error !== undefined; depth++) {
    const { cause, label, message } = readError(error)
    // Many errors repeat their cause in their own message.
    const isNew =
      (message || label) !== "" && !parts.some((part) => !wrapper.test(part) && part.includes(message || label))
    if (isNew) parts.push(label && message ? `${label}: ${message}` : label || message)
    if (includesCauses(error)) break
    error = cause
  }
  const informative = parts.filter((part, index) => index === parts.length - 1 || !wrapper.test(part))
  const line = (informative.join(", caused by ") || "Unknown error").replace(/(:\/\/[^\s/:]*):[^\s/]+@/g, "$1:***@")
  return line.slice(0, encoder.encodeInto(line, new Uint8Array(4096)).read)
}
