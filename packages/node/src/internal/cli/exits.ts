/** How a command ends: one line on standard error, and an exit code. */
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import { describeError } from "eventfold/Errors"
import { logger, tell } from "./output.ts"

export const exitCodes = { failed: 1, usage: 2, storage: 3, outOfTime: 4 } as const

/** A command's failure. It has been printed by the time it leaves the command, so `runMain` only exits with its code. */
export class CommandFailed extends Data.TaggedError("CommandFailed")<{
  readonly message: string
  readonly exitCode: number
}> {
  override readonly [Runtime.errorReported] = false
  override readonly [Runtime.errorExitCode] = this.exitCode
}

export const fail = (kind: keyof typeof exitCodes, message: string): Effect.Effect<never, CommandFailed> =>
  Effect.fail(new CommandFailed({ message, exitCode: exitCodes[kind] }))

const exitCodeOf = (error: unknown): number => {
  const { _tag } = Object(error)
  if (_tag === "StorageError") return exitCodes.storage
  return ["InvalidSetting", "InvalidInput", "InvalidDefinition", "LimitExceeded"].includes(_tag)
    ? exitCodes.usage
    : exitCodes.failed
}

export const reported = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, CommandFailed, R> =>
  Effect.catchCause(Effect.provide(effect, logger), (cause) => {
    const error = Cause.squash(cause)
    // A person needs the tag only where there is no message.
    const message = Object(error).message ? describeError(error).replace(/^\w+: /, "") : describeError(error)
    const failure = error instanceof CommandFailed ? error : new CommandFailed({ message, exitCode: exitCodeOf(error) })
    return Effect.andThen(tell(`eventfold: ${failure.message}`), Effect.fail(failure))
  })

/** For work without an end of its own, which a signal is the right way to stop. */
export const untilStopped = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.onInterrupt(effect, () => Effect.sync(() => (process.exitCode ??= 0)))
