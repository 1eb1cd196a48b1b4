/** Reads the files that TLS needs, so that a bad file is reported at start, and not during a handshake. */
import * as Effect from "effect/Effect"
import { describeError, InvalidSetting } from "eventfold/Errors"
import { readFileSync } from "node:fs"
import { createSecureContext, type SecureContextOptions } from "node:tls"
import { codeOf } from "../errorCode.ts"

/** A value, with the place where the user gave it. */
export interface Given {
  /** The option or the variable that holds it. */
  readonly setting: string
  /** Its name as a parameter of a URL. */
  readonly name: string
  readonly value: string
}

export const refuse = ({ name, setting }: Given, problem: string): InvalidSetting =>
  new InvalidSetting({ setting, problem: `${name} ${problem}` })

/** Node takes an empty list of CAs for none given, and would then trust the public ones. */
export const readPem = Effect.fnUntraced(function* (
  file: Given | undefined
): Effect.fn.Return<string | undefined, InvalidSetting> {
  if (file === undefined) return undefined
  // The path is not quoted, since a key itself may stand in its place by mistake.
  const text = yield* Effect.try({
    try: () => readFileSync(file.value, "utf8"),
    catch: (error) => refuse(file, `must be the path of a file that can be read (${codeOf(error)})`)
  })
  return text.includes("-----BEGIN ") ? text : yield* refuse(file, "must be the path of a file in PEM format")
})

/** Fails for a key that does not fit its certificate, a wrong passphrase, and the like. */
export const checkUsable = (options: SecureContextOptions, setting: string): Effect.Effect<void, InvalidSetting> => {
  const unusable = (reason: string): InvalidSetting =>
    new InvalidSetting({ setting, problem: `the settings for TLS cannot be used: ${reason}` })
  if ((options.cert === undefined) !== (options.key === undefined)) {
    return Effect.fail(unusable("a client's certificate and its key must be given together"))
  }
  return Effect.try({ try: () => void createSecureContext(options), catch: (error) => unusable(describeError(error)) })
}
