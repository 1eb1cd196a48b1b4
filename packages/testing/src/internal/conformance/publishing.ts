/** Relays, and publishing after the commit. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as Aggregate from "eventfold/Aggregate"
import { PublishError } from "eventfold/Errors"
import * as Health from "eventfold/Health"
import * as MemoryPublisher from "eventfold/MemoryPublisher"
import type { Message } from "eventfold/Message"
import * as Projector from "eventfold/Projector"
import * as Publisher from "eventfold/Publisher"
import * as Relay from "eventfold/Relay"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import { add, added, checkpointsOf, Counter, counterOptions, counters, fails, type Kit, wholeLog } from "./fixtures.ts"

const Hidden = Aggregate.make({ ...counterOptions, name: "hidden", publish: false })
const amountOf = ({ body }: Message): number => JSON.parse(body).amount

/** A broker that takes each message up to the first whose amount is `refused`. */
const broker = () => {
  const state = { taken: Array<number>(), refused: Number.NaN }
  const publish = (messages: ReadonlyArray<Message>) =>
    Effect.suspend(() => {
      const amounts = messages.map(amountOf)
      const acknowledged = amounts.indexOf(state.refused)
      state.taken.push(...amounts.slice(0, acknowledged < 0 ? undefined : acknowledged))
      return acknowledged < 0
        ? Effect.void
        : Effect.fail(new PublishError({ reason: "Rejected", acknowledged, problem: "down" }))
    })
  return { state, withBroker: Effect.provideService(Publisher.Publisher, { publish }) }
}

export const publishing = ({ check }: Kit): void => {
  check("a relay publishes what is committed, in order, and nothing that is hidden or rolled back", function* () {
    yield* Effect.gen(function* () {
      const [messages, repository] = [yield* MemoryPublisher.subscribe, yield* counters]
      yield* repository.save("c", 0, [added(1), added(2)])
      yield* (yield* Repository.make(Hidden)).save("h", 0, [added(3)], {
        metadata: { "eventfold-unpublished": undefined }
      })
      yield* Effect.ignore(Storage.transaction(Effect.andThen(repository.execute("c", add(4)), Effect.fail("no"))))
      yield* repository.execute("c", add(5), { metadata: { "eventfold-unpublished": "true" } })
      const published = yield* Effect.provide(
        Stream.runCollect(Stream.take(messages, 3)),
        Projector.layer([Relay.make({ name: "relay" })])
      )
      expect(published.map(amountOf)).toEqual([1, 2, 5])
    }).pipe(Effect.provide(MemoryPublisher.layer))
  })

  check("a relay's checkpoint passes only what the broker acknowledged", function* () {
    const { state, withBroker } = broker()
    const relay = Relay.make({ name: "relay", destination: ({ version }) => (version === 2 ? undefined : ["all"]) })
    yield* (yield* counters).save("c", 0, [1, 2, 3, 4, 5].map(added))
    const { position } = (yield* wholeLog)[3]!

    state.refused = 4
    for (const _ of ["first", "again"])
      yield* fails(withBroker(Projector.catchUp(relay)), { position, cause: { _tag: "PublishError" } })
    expect(yield* checkpointsOf("relay")).toMatchObject([{ position: position - 1 }])
    expect((yield* Health.check()).followers).toMatchObject([
      { kind: "relay", lag: 2, error: expect.stringContaining("down") }
    ])
    state.refused = Number.NaN
    yield* withBroker(Projector.catchUp(relay))
    expect(state.taken).toEqual([1, 3, 4, 5])
  })

  check("a relay that fails late in a large batch keeps all that was acknowledged", function* () {
    const { state, withBroker } = broker()
    const amounts = Array.from({ length: 2500 }, (_, index) => index)
    yield* (yield* counters).save("c", 0, amounts.map(added))
    state.refused = 2100
    yield* Effect.flip(withBroker(Projector.catchUp(Relay.make({ name: "relay" }))))
    state.refused = Number.NaN
    yield* withBroker(Projector.catchUp(Relay.make({ name: "relay" })))
    expect(state.taken).toEqual(amounts)
  })

  check(
    "after-commit publishing sends nothing on rollback or twice, and a failed broker fails no command",
    function* () {
      const { state, withBroker } = broker()
      state.refused = 3
      yield* Effect.gen(function* () {
        const afterCommit = yield* Publisher.afterCommit()
        const repository = yield* Repository.make(Counter, { afterCommit })
        for (const _ of ["first", "resent"]) yield* repository.save("c", 0, [{ id: "one", event: added(1) }])
        yield* Effect.ignore(Storage.transaction(Effect.andThen(repository.execute("c", add(9)), Effect.fail("no"))))
        yield* (yield* Repository.make(Hidden, { afterCommit })).save("h", 0, [added(9)])
        yield* Storage.transaction(repository.execute("c", add(2)))
        expect(yield* repository.save("c", 2, [added(3), added(4)])).toMatchObject({ state: 10 })
      }).pipe(Effect.scoped, withBroker)
      expect(state.taken).toEqual([1, 2, 4])
    }
  )
}
