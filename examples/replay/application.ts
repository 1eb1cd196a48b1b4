/** A loan application as a process log records it, and the read models behind the figures. */
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Aggregate from "eventfold/Aggregate"
import * as Event from "eventfold/Event"
import * as View from "eventfold/View"
import { hash } from "node:crypto"

export const Recorded = Event.make("application.activity-recorded", {
  activity: Schema.String,
  transition: Schema.String
})

export const Application = Aggregate.make({
  name: "application",
  events: [Recorded],
  schema: Schema.Struct({ activities: Schema.Int }),
  initial: { activities: 0 },
  evolve: { "application.activity-recorded": ({ activities }) => ({ activities: activities + 1 }) },
  snapshot: { version: 1 }
})

/** The log tells what did happen, so there is nothing to refuse. */
export const record = (activity: string, transition: string, occurredAt: Date) => () =>
  Result.succeed([{ event: Recorded.make({ activity, transition }), occurredAt }])

const Outcome = Schema.Literals(["activated", "declined", "cancelled"])
const outcomes = new Map<string, typeof Outcome.Type>([
  ["A_ACTIVATED", "activated"],
  ["A_DECLINED", "declined"],
  ["A_CANCELLED", "cancelled"]
])

/** One row for each application. `variant` is a digest of its sequence of activities, whatever their case. */
export const Applications = View.make({
  name: "applications",
  version: 2,
  events: [Recorded],
  key: ({ stream }) => stream.id,
  schema: Schema.Struct({
    events: Schema.Int,
    offersSent: Schema.Int,
    outcomes: Schema.Array(Outcome),
    variant: Schema.String
  }),
  initial: { events: 0, offersSent: 0, outcomes: [], variant: "" },
  evolve: {
    "application.activity-recorded": (row, event) => {
      const activity = event.activity.toUpperCase()
      const outcome = outcomes.get(activity)
      return {
        events: row.events + 1,
        offersSent: row.offersSent + (activity === "O_SENT" ? 1 : 0),
        outcomes: outcome === undefined || row.outcomes.includes(outcome) ? row.outcomes : [...row.outcomes, outcome],
        variant: hash("sha256", `${row.variant} ${activity}`, "base64url")
      }
    }
  },
  indexes: { outcome: (row) => (row.outcomes.length > 0 ? row.outcomes : (["open"] as const)) }
})
