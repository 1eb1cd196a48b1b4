import { expect, it } from "@effect/vitest"
import { Effect, Logger } from "effect"
import { Projector, Repository, Subscriber } from "eventfold"
import { scratchSqlite } from "../../../test/support/databases.ts"
import { Account, Paid } from "./fixtures/bank.ts"
import { deployment } from "./support.ts"

const Hooks = Subscriber.make({
  name: "hooks",
  from: "start",
  onFailure: "block",
  events: [Paid],
  key: ({ stream }) => stream.id,
  handle: ({ event }) => (event.cents === 1 ? Effect.fail("down") : Effect.void)
})

it.live("the CLI lists parked keys with their counts, and a dismissal lets a key go on", () =>
  Effect.gen(function* () {
    const { cli, here } = yield* Effect.flatMap(scratchSqlite, deployment)
    const catchUp = here(Effect.provide(Projector.catchUp(Hooks), Logger.layer([])))
    yield* (yield* here(Repository.make(Account))).append("a", 0, [Paid.make({ cents: 1 }), Paid.make({ cents: 2 })])
    yield* catchUp
    expect((yield* cli("failures parked hooks")).stdout).toMatch(
      /^EVENTS +FIRST POSITION +FIRST STREAM +BLOCKED BY\n +2 +1 +account "a" +down\n$/
    )
    expect(JSON.parse((yield* cli("failures parked hooks --json")).stdout)).toMatchObject([{ events: 2, position: 1 }])
    expect(yield* cli("failures parked hoks")).toMatchObject({ code: 2, stdout: "" })

    yield* Effect.andThen(cli("failures dismiss hooks --position 1"), catchUp)
    expect(yield* cli("failures parked hooks")).toMatchObject({ code: 0, stdout: "No parked events.\n" })
  })
)
