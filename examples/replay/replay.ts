import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as View from "eventfold/View"
import { Application, Applications, record } from "./application.ts"
import { type Line, parseLines } from "./lines.ts"

/**
 * Runs each line as a command, while a fiber keeps the view up to date. It stops at a bad line with all before it
 * stored. A line is its own idempotency key, so the corrected input can simply be fed again.
 */
export const replay = Effect.fnUntraced(
  function* <E>(input: Stream.Stream<Uint8Array, E>, onProgress: (lines: number) => Effect.Effect<void>) {
    const applications = yield* Repository.make(Application)
    const run = ({ activity, application, at, transition }: Line) =>
      applications.execute(application, record(activity, transition, at), {
        create: true,
        idempotencyKey: `${at.getTime()}\t${transition}\t${activity}`
      })

    yield* Stream.runForEach(
      Stream.grouped(parseLines(input), 5000),
      Effect.fnUntraced(function* (results) {
        const bad = results.find(Result.isFailure)
        const lines = results.slice(0, bad && results.indexOf(bad)).map(Result.getOrThrow)
        // Applications run side by side, and each one's lines in order.
        const byApplication = Map.groupBy(lines, ({ application }) => application).values()
        yield* Effect.forEach(byApplication, (own) => Effect.forEach(own, run, { discard: true }), {
          concurrency: 128,
          discard: true
        })
        if (bad !== undefined) return yield* bad.failure
        yield* onProgress(lines.at(-1)!.number)
      })
    )
    yield* Projector.catchUp(Applications)
  },
  Effect.provide(Projector.layer([Applications]))
)

/** The figures, from the view alone. */
export const figures = Effect.gen(function* () {
  const variants = new Set<string>()
  let [events, offersSent] = [0, 0]
  let longest: { readonly application: string; readonly events: number } | null = null
  let after: string | undefined
  do {
    const page: View.Page<typeof Applications.schema.Type> = yield* View.list(Applications, { after, limit: 1000 })
    for (const { key, value } of page.rows) {
      variants.add(value.variant)
      events += value.events
      offersSent += value.offersSent
      if (value.events > (longest?.events ?? 0)) longest = { application: key, events: value.events }
    }
    after = page.next
  } while (after !== undefined)

  return {
    events,
    applications: yield* View.count(Applications),
    variants: variants.size,
    activated: yield* View.count(Applications, { where: { outcome: "activated" } }),
    declined: yield* View.count(Applications, { where: { outcome: "declined" } }),
    cancelled: yield* View.count(Applications, { where: { outcome: "cancelled" } }),
    open: yield* View.count(Applications, { where: { outcome: "open" } }),
    offersSent,
    longest
  }
})
