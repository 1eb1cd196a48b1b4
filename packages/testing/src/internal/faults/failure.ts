import * as Schema from "effect/Schema"
import { countsOf, kinds } from "./injector.ts"

const Step = Schema.Struct({
  at: Schema.Number,
  process: Schema.String,
  step: Schema.String,
  fault: Schema.UndefinedOr(Schema.Literals(kinds))
})

const shown = 20

const listed = (lines: ReadonlyArray<string>): string =>
  [...lines.slice(0, shown), ...(lines.length > shown ? [`and ${lines.length - shown} more`] : [])]
    .map((line) => `\n  ${line}`)
    .join("")

/** A run under faults ended with another read model than a clean run. */
export class FaultCheckFailed extends Schema.TaggedError<FaultCheckFailed>()("FaultCheckFailed", {
  follower: Schema.String,
  seed: Schema.Number,
  /** The steps that a fault struck. */
  faults: Schema.Array(Step),
  differences: Schema.Array(Schema.String)
}) {
  override get message(): string {
    const counts = Object.entries(countsOf(this.faults)).flatMap(([kind, count]) =>
      count > 0 ? `${count} ${kind}` : []
    )
    const faults = this.faults.map(({ at, fault, process, step }) => `${at} ms, ${process}: ${fault} at ${step}`)
    return [
      `With seed ${this.seed}, "${this.follower}" does not end as in a clean run:${listed(this.differences)}`,
      `after these faults (${counts.join(", ") || "none"}):${listed(faults)}`,
      `Replay it with { seed: ${this.seed}, runs: 1 }`
    ].join("\n")
  }
}
