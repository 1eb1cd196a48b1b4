/** What a wait for derived data reports. */
import * as Schema from "effect/Schema"

/** A read model that has yet to be brought in line. */
export const Pending = Schema.Struct({
  name: Schema.String,
  version: Schema.Int,
  kind: Schema.Literals(["view", "projection"]),
  /** `waiting` means that a worker, or the wait itself, has yet to come to the act. `unattended` means that nobody runs the follower. */
  status: Schema.Literals(["waiting", "rebuilding", "failing", "paused", "unattended"]),
  /** How far it has come through the log, or its rebuild has. */
  position: Schema.Int,
  /** Why it is failing. */
  error: Schema.optionalKey(Schema.String)
})
/** The type of `Pending`. */
export type Pending = typeof Pending.Type

/** What is left to do. Nothing is pending in the last report of a wait that succeeds. */
export const Progress = Schema.Struct({ pending: Schema.Array(Pending), head: Schema.Int })
/** The type of `Progress`. */
export type Progress = typeof Progress.Type

const explanations: Record<Pending["status"], string> = {
  waiting: "has not come to the change yet",
  rebuilding: "is being rebuilt",
  failing: "is failing",
  paused: "is paused. Resume it",
  unattended: "is run by nobody. Run it or a newer version of it, or remove it if it is no longer used"
}

/** One pending read model as a sentence, without its full stop. */
const describePending = ({ error, kind, name, status, version }: Pending): string =>
  `${kind} "${name}" (version ${version}) ${explanations[status]}${error === undefined ? "" : `: ${error}`}`

/** The wait has ended while some read models may still hold what history no longer has. The act itself stands. */
export class OutOfLine extends Schema.TaggedError<OutOfLine>()("OutOfLine", { pending: Schema.Array(Pending) }) {
  override get message(): string {
    const details = this.pending.map((each) => `. The ${describePending(each)}`).join("")
    return `History has changed, but not all that was derived from it is in line yet${details}`
  }
}
