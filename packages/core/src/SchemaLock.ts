/** A record of the stored shape of every version of every event, which catches edits that would lose history. */
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type * as Aggregate from "./Aggregate.ts"
import type { InvalidDefinition, InvalidInput } from "./Errors.ts"
import type * as Follower from "./Follower.ts"
import { badLock, review } from "./internal/schemaLock/review.ts"

/** Where the lock is kept, unless another file is named. */
export const defaultFile = "eventfold.lock.json"

/** An application's definitions. What `Cli.make` returns is one. */
export interface Definitions {
  readonly aggregates?: ReadonlyArray<Aggregate.Any> | undefined
  readonly followers?: ReadonlyArray<Follower.Any> | undefined
}

/** An edit after which stored events might not decode, or might mean something else. */
export const Break = Schema.Struct({
  /** The name of the event, or else of the aggregate. */
  name: Schema.String,
  version: Schema.optionalKey(Schema.Number),
  /** A path such as `lines[].cents`. */
  field: Schema.optionalKey(Schema.String),
  problem: Schema.String,
  remedy: Schema.String
})
/** The type of `Break`. */
export type Break = typeof Break.Type

/** A break as one line. */
export const describeBreak = ({ field, name, problem, remedy, version }: Break): string =>
  `"${name}"${version ? ` v${version}` : ""}${field ? `, field ${field}` : ""}: ${problem}. ${remedy}`

/** Today's definitions do not read all that the locked ones could store. */
export class LockBroken extends Schema.TaggedError<LockBroken>()("LockBroken", { breaks: Schema.Array(Break) }) {
  override get message(): string {
    return ["Stored events would not be read as they were written:", ...this.breaks.map(describeBreak)].join("\n  ")
  }
}

/** The edits are compatible, but the lock does not have them, so nothing would stop a later edit that undoes them. */
export class LockOutdated extends Schema.TaggedError<LockOutdated>()("LockOutdated", {
  changes: Schema.Array(Schema.String)
}) {
  override get message(): string {
    return `The lock does not have these compatible edits yet: ${this.changes.join(", ")}. Run "eventfold schema update", and commit the file`
  }
}

/** `InvalidInput` is about the lock's text, and `InvalidDefinition` about a schema that cannot be locked. */
export type LockError = LockBroken | InvalidInput | InvalidDefinition

/**
 * Succeeds only if the lock's text, which is `undefined` if there is no file, records the definitions as they are. A
 * compatible edit fails with `LockOutdated` until `update` has recorded it.
 */
export const check = (
  definitions: Definitions,
  text: string | undefined
): Result.Result<void, LockError | LockOutdated> =>
  Result.gen(function* () {
    const { changes } = yield* update(definitions, text)
    const missing = `the file is missing. Restore it, or write the first one with "eventfold schema update"`
    if (text === undefined) return yield* Result.fail(badLock(missing))
    if (changes.length > 0) return yield* Result.fail(new LockOutdated({ changes }))
  })

/**
 * The lock's next text, which is `text` itself if there is nothing to add. It fails on a break as `check` does, unless
 * `neverDeployed` names that event or aggregate.
 */
export const update = (
  definitions: Definitions,
  text: string | undefined,
  options?: { readonly neverDeployed?: ReadonlyArray<string> | undefined }
): Result.Result<{ readonly text: string; readonly changes: ReadonlyArray<string> }, LockError> =>
  Result.flatMap(review(definitions, text, options?.neverDeployed ?? []), (found) =>
    found._tag === "Broken"
      ? Result.fail(new LockBroken({ breaks: found.breaks }))
      : Result.succeed({ text: found.text, changes: found.changes })
  )
