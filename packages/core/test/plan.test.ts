// What a follower's code does with the checkpoints that it finds.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Projection, Relay, Subscriber, View } from "eventfold"
import type { Checkpoint } from "eventfold/CheckpointStore"
import type * as Follower from "eventfold/Follower"
import { definitionOf } from "../src/internal/model/storedDefinition.ts"
import { plan, type Plan, type Purpose } from "../src/internal/model/checkpointPlan.ts"
import { Deposited, Opened, paidInOptions } from "./account.ts"

const [name, handle] = ["one", () => Effect.void]
const view = (options = {}) => View.make({ ...paidInOptions, name, ...options })
const projection = (options = {}) =>
  Projection.make({ name, version: 1, events: [Deposited], handle, reset: Effect.void, ...options })
const subscriber = (options = {}) => Subscriber.make({ name, from: "now", events: [Deposited], handle, ...options })
const withHandlers = (...names: Array<string>) =>
  Subscriber.make({
    name,
    from: "now",
    handlers: names.map((name) => Subscriber.handler({ name, events: [Deposited], handle }))
  })

/** The checkpoint that this code would have left. */
const by = (
  follower: Follower.Any,
  { inline = [], ...fields }: Partial<Checkpoint> & { inline?: Array<string> } = {}
): Checkpoint => ({
  id: fields.role ?? "live",
  name,
  role: "live",
  definition: definitionOf(follower, { inline }),
  position: 7,
  revision: 1,
  error: null,
  movedAt: null,
  failingSince: null,
  ...fields
})

const inWords = (planned: Plan) => {
  if (planned._tag === "Use") return `use ${planned.checkpoint.id}`
  if (planned._tag === "Refuse") return `refuse ${"reason" in planned.error ? planned.error.reason : "paused"}`
  const { dropped, inline } = planned.definition
  return [
    planned._tag.toLowerCase(),
    "role" in planned && planned.role,
    inline.length > 0 && `inline for ${inline}`,
    dropped.length > 0 && `without ${dropped}`,
    "pausedAt" in planned && "and paused",
    "replaces" in planned && planned.replaces.length > 0 && `instead of ${planned.replaces.map(({ id }) => id)}`
  ]
    .filter(Boolean)
    .join(" ")
}

const [v2, wider, indexed] = [
  { version: 2 },
  { events: [Deposited, Opened] },
  { indexes: { total: (total: number) => total } }
]
const [building, retired, rewound] = [{ role: "building" }, { role: "retired" }, { isAheadOfLog: true }] as const
const paused = { pausedAt: 5 }
const hostedBy = (name: string, events = [Deposited.name]) => ({ inlineFor: { name, events } })
const [ofA, forA, forB] = [{ inline: ["a"] }, hostedBy("a"), hostedBy("b")]

// prettier-ignore
const table: Array<[situation: string, Follower.Any, Array<Checkpoint>, Purpose, expected: string]> = [
  ["a new view",                             view(),               [],                                      "start",    "create building"],
  ["a new projection",                       projection(),         [],                                      "start",    "create live"],
  ["a projection after half a removal",      projection(),         [by(projection(), retired)],             "start",    "create building"],
  ["a new subscriber",                       subscriber(),         [],                                      "start",    "create live"],
  ["a new relay",                            Relay.make({ name }), [],                                      "start",    "create live"],
  ["the same code",                          projection(),         [by(projection())],                      "start",    "use live"],
  ["a view during its rebuild",              view(),               [by(view(), building), by(view())],      "start",    "use live"],
  ["a view before its first catch-up",       view(),               [by(view(), building)],                  "start",    "use building"],
  ["a view's next version",                  view(v2),             [by(view())],                            "start",    "create building"],
  ["a paused view's next version",           view(v2),             [by(view(), paused)],                    "start",    "create building and paused"],
  ["a view after a paused one's removal",    view(),               [by(view(), { ...paused, ...retired })], "start",    "create building"],
  ["a paused view's rebuild",                view(),               [by(view(), paused)],                    "rebuild",  "refuse paused"],
  ["a paused view that is listed as inline", view(v2),             [by(view(), paused)],                    forA,       "refuse paused"],
  ["a view's next edition",                  { ...view(), edition: 2 }, [by(view())],                       "start",    "create building"],
  ["a view's earlier version",               view(),               [by(view(v2), building), by(view())],    "start",    "use live"],
  ["a projection's next version",            projection(v2),       [by(projection())],                      "start",    "rewind building"],
  ["a subscriber's next version",            subscriber(v2),       [by(subscriber())],                      "start",    "widen"],
  ["a projection's earlier version",         projection(),         [by(projection(v2))],                    "start",    "refuse Outdated"],
  ["one more event",                         projection(wider),    [by(projection())],                      "start",    "widen"],
  ["one event less",                         projection(),         [by(projection(wider))],                 "start",    "refuse Outdated"],
  ["a dropped event",                        projection({ dropped: [Opened.name] }), [by(projection(wider))], "start",  `widen without ${Opened.name}`],
  ["a new index",                            view(indexed),        [by(view())],                            "start",    "refuse Changed"],
  ["the name of another kind",               view(),               [by(subscriber())],                      "start",    "refuse Changed"],
  ["a restart with one handler less",        withHandlers("x"),    [by(withHandlers("x", "y"))],            "start",    "widen"],
  ["a worker that lacks a new handler",      withHandlers("x"),    [by(withHandlers("x", "y"))],            "continue", "refuse Outdated"],
  ["a view that is ahead of the log",        view(),               [by(view(), rewound)],                   "start",    "refuse Rewound"],
  ["a subscriber that is ahead of the log",  subscriber(),         [by(subscriber(), rewound)],             "start",    "use live"],
  ["a worker for an inline view",            view(),               [by(view(), ofA)],                       "start",    "use live"],
  ["a worker for an inline projection",      projection(),         [by(projection(), ofA)],                 "start",    "refuse Changed"],

  ["a view",                                 view(),               [by(view())],                            "rebuild",  "create building"],
  ["a view with an unfinished rebuild",      view(),               [by(view()), by(view(), building)],      "rebuild",  "create building instead of building"],
  ["an inline view",                         view(),               [by(view(), ofA)],                       "rebuild",  "create building inline for a"],
  ["a view that is ahead of the log",        view(),               [by(view(), rewound)],                   "rebuild",  "create building"],
  ["a projection that has never run",        projection(),         [],                                      "rebuild",  "create building"],
  ["a projection",                           projection(),         [by(projection())],                      "rebuild",  "rewind building"],
  ["an inline projection",                   projection(),         [by(projection(), ofA)],                 "rebuild",  "rewind live inline for a"],
  ["an inline projection's next version",    projection(v2),       [by(projection(), ofA)],                 "rebuild",  "rewind building"],
  ["a projection's earlier version",         projection(),         [by(projection(v2))],                    "rebuild",  "refuse Outdated"],

  ["a new view",                             view(),               [],                                      forA,       "create building inline for a"],
  ["a view that a worker has built",         view(),               [by(view())],                            forA,       "create building inline for a"],
  ["a view that someone is making inline",   view(),               [by(view()), by(view(), { ...building, ...ofA })], forA, "use building"],
  ["an inline view",                         view(),               [by(view(), ofA)],                       forA,       "use live"],
  ["another aggregate's inline view",        view(),               [by(view(), ofA)],                       forB,       "create building inline for a,b"],
  ["a new index",                            view(indexed),        [by(view(), ofA)],                       forA,       "refuse Changed"],
  ["a new projection",                       projection(),         [],                                      forA,       "create live inline for a"],
  ["an inline projection",                   projection(),         [by(projection(), ofA)],                 forA,       "use live"],
  ["another aggregate's inline projection",  projection(),         [by(projection(), ofA)],                 forB,       "rewind live inline for a,b"],
  ["a projection's earlier version",         projection(),         [by(projection(v2), ofA)],               forA,       "refuse Outdated"]
]

for (const [situation, follower, checkpoints, purpose, expected] of table) {
  const verb = typeof purpose === "string" ? purpose : "be inline"
  it(`to ${verb}, with ${situation}: ${expected}`, () =>
    expect(inWords(plan(follower, checkpoints, purpose))).toBe(expected))
}
