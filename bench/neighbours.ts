/** How long the appends of a group wait when one among them cannot be stored. */
import { Effect, Latch, Layer, Schedule } from "effect"
import { Repository, Storage } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { scratchDatabase } from "../test/support/databases.ts"
import { Account, payments } from "./account.js"
import { loops, markdown, timed, whole } from "./measure.ts"

type Accounts = Repository.Repository<number, ReturnType<typeof payments>[number]>

const taken = [{ event: payments(1)[0]!, id: "taken" }]

const offenders: Record<string, (accounts: Accounts, id: string) => Effect.Effect<unknown, unknown>> = {
  None: () => Effect.void,
  "A wrong version": ({ append }, id) => append(id, 1, payments(1)),
  "An id that is taken": ({ append }, id) => append(id, 0, taken),
  "A wait on an open transaction": ({ append }) => Effect.timeout(append("open", 0, payments(1)), "200 millis")
}

const measure = Effect.fnUntraced(function* (offender: string, writers: number, seconds: number) {
  const here = Effect.provideContext(yield* Layer.build(NodeStorage.layer({ url: yield* scratchDatabase() })))
  const accounts = yield* here(Repository.make(Account))
  const begun = yield* Latch.make()
  const open = Effect.all([accounts.append("open", 0, payments(1)), begun.open, Effect.never])
  yield* accounts.append("taken", 0, taken)
  yield* Effect.forkScoped(here(Storage.transaction(open)))
  yield* begun.await

  let count = 0
  const offend = Effect.forkScoped(Effect.ignore(Effect.suspend(() => offenders[offender]!(accounts, `o-${count++}`))))
  yield* Effect.forkScoped(Effect.repeat(offend, Schedule.spaced("10 millis")))

  const waits: Array<number> = []
  const warm = performance.now() + seconds * 1000
  yield* loops(
    writers,
    () => performance.now() < warm + seconds * 1000,
    (writer, turn) =>
      Effect.map(timed(accounts.append(`account-${writer}`, turn, payments(1))), ([elapsed]) => {
        if (performance.now() > warm) waits.push(elapsed * 1000)
      })
  )
  waits.sort((a, b) => a - b)
  const at = (share: number) => waits[Math.floor(share * (waits.length - 1))]!
  return { writers, median: at(0.5), p99: at(0.99), max: at(1) }
}, Effect.scoped)

export const neighbours = (seconds: number) =>
  Effect.forEach(Object.keys(offenders), (offender) =>
    Effect.map(
      Effect.forEach([32, 128], (writers) => measure(offender, writers, seconds)),
      (waits) => ({ offender, waits })
    )
  )

export const neighboursTable = (figures: Effect.Success<ReturnType<typeof neighbours>>): string =>
  markdown([
    ["Every 10 ms", ...figures[0]!.waits.map(({ writers }) => `${writers} writers: median / p99 / max (ms)`)],
    ...figures.map(({ offender, waits }) => [
      offender,
      ...waits.map(({ max, median, p99 }) => [median, p99, max].map(whole).join(" / "))
    ])
  ])
