// On PostgreSQL, a commit that comes after a quiet moment sends its own wake-up.
import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Latch, Layer, Option, PubSub, Schedule, Stream } from "effect"
import { SqlClient, Statement } from "effect/sql"
import { Aggregate, Commit, EventLog, EventStore, Repository, SnapshotStore, Storage } from "eventfold"
import { postgres, postgresUrl, query, scratchDatabase } from "../../../test/support/databases.ts"
import { eventually } from "../../../test/support/processes.ts"
import { accountOptions } from "../../core/test/account.ts"
import { Account, accounts, deposit, Deposited, PaidIn, rows, storageOn } from "./bank.ts"

const deposited = [Deposited.make({ cents: 1 })]
const quietMoment = Effect.sleep("30 millis")
const processOn = (url: string) => Layer.fresh(storageOn(postgres(url), { pollInterval: "1 hour" }))

/** The delay comes while the transaction has the server's lock for notifications. */
const slowNotice = `SELECT set_config('commit_delay', '100000', true), set_config('commit_siblings', '0', true),
  pg_notify('other', '')::text, pg_logical_emit_message(true, 'other', '')::text`

/** A writer whose commits and wake-ups are recorded, and another process that listens. */
const twoProcesses = Effect.gen(function* () {
  const url = yield* scratchDatabase()
  const sent: Array<string> = []
  const recording = Layer.succeed(Statement.CurrentTransformer, (statement) =>
    Effect.sync(() => {
      const [text] = statement.compile()
      const parts = [/eventfold_commit/.test(text) && "commit", /pg_notify/.test(text) && "wake-up"].filter(Boolean)
      if (parts.length > 0) sent.push(parts.join(" with "))
      return statement
    })
  )
  const writer = Effect.provideContext(yield* Layer.build(Layer.provideMerge(storageOn(postgres(url)), recording)))
  const listener = Context.get(yield* Layer.build(Layer.fresh(storageOn(postgres(url)))), Storage.Storage)
  const wakeUps = yield* listener.listen("events")
  yield* PubSub.take(wakeUps) // the one for having begun to listen

  /** What the writer sends for some work, which has to wake the other process. */
  const sentFor = Effect.fnUntraced(function* (work: Effect.Effect<unknown, unknown, any>) {
    yield* Effect.andThen(quietMoment, PubSub.takeUpTo(wakeUps, 1))
    sent.length = 0
    yield* writer(work)
    yield* Effect.timeout(PubSub.take(wakeUps), "20 seconds")
    yield* quietMoment
    return [...sent]
  })
  const repository = yield* writer(accounts)
  sent.length = 0
  return { url, sent, sentFor, writer, repository }
})

describe.skipIf(postgresUrl === undefined)("a commit's own wake-up", () => {
  it.live("reaches other processes without a second statement, whatever the commit holds", () =>
    Effect.gen(function* () {
      const { repository, sentFor, writer } = yield* twoProcesses
      const inline = yield* writer(Repository.make(Account, { inline: [PaidIn] }))
      // A busy machine may take so long to resume the caller that the wake-up is sent again.
      const isOneStatement = (work: (id: string) => Effect.Effect<unknown, unknown, any>) =>
        eventually(
          Effect.suspend(() => sentFor(work(crypto.randomUUID()))),
          ["commit with wake-up"]
        )
      yield* isOneStatement((id) => inline.append(id, 0, deposited))
      yield* isOneStatement((id) => repository.append(id, 0, deposited))
      yield* isOneStatement((id) => repository.append(id, 0, [...deposited, ...deposited]))
    })
  )

  it.live("is left for later by a commit that follows another at once, or is in a transaction", () =>
    Effect.gen(function* () {
      const { repository, sentFor } = yield* twoProcesses
      const twice = (id: string) =>
        Effect.andThen(repository.append(id, 0, deposited), repository.append(id, 1, deposited))
      yield* eventually(
        Effect.suspend(() => sentFor(twice(crypto.randomUUID()))),
        ["commit with wake-up", "commit", "wake-up"]
      )
      expect(yield* sentFor(Storage.transaction(repository.append("b", 0, deposited)))).toEqual(["commit", "wake-up"])
    })
  )

  it.live("is left for later while another process's commit is sending one", () =>
    Effect.gen(function* () {
      const { repository, sentFor, url } = yield* twoProcesses
      const [holding, lock] = [yield* Latch.make(), "pg_advisory_xact_lock('eventfold_log'::regclass::oid::integer, 1)"]
      const hold = Effect.all([rows(`SELECT ${lock}::text`), holding.open, Effect.never])
      yield* SqlClient.SqlClient.use((sql) => sql.withTransaction(hold)).pipe(
        Effect.provide(postgres(url)),
        Effect.forkScoped
      )
      yield* holding.await
      expect(yield* sentFor(repository.append("a", 0, deposited))).toEqual(["commit with wake-up", "wake-up"])
    })
  )

  it.live("does not fail the commit if it cannot be sent, and is then not tried again", () =>
    Effect.gen(function* () {
      const { repository, sent, url, writer } = yield* twoProcesses
      yield* query(url, "ALTER FUNCTION pg_notify RENAME TO pg_notify_gone")
      for (const version of [0, 1]) {
        yield* quietMoment
        expect(yield* writer(repository.append("a", version, deposited))).toMatchObject({ version: version + 1 })
      }
      expect(sent.filter((each) => each !== "wake-up")).toEqual(["commit with wake-up", "commit", "commit"])
      expect(yield* writer(EventLog.head)).toBe(2)
    })
  )

  it.live("is given up when the application's own notifications keep the server's lock, and no event is lost", () =>
    Effect.gen(function* () {
      const { repository, sent, url, writer } = yield* twoProcesses
      yield* Effect.repeat(rows(slowNotice), Schedule.spaced("5 millis")).pipe(
        Effect.provide(postgres(url)),
        Effect.forkScoped
      )

      let version = 0
      for (; !sent.includes("commit") && version < 50; version++)
        yield* Effect.andThen(quietMoment, writer(repository.append("a", version, deposited)))
      expect(sent.filter((each) => each !== "wake-up").slice(-2)).toEqual(["commit with wake-up", "commit"])
      expect(sent.filter((each) => each !== "wake-up")).toHaveLength(version + 1)
      expect(yield* writer(EventLog.head)).toBe(version)
    })
  )

  it.live("is not taken to be sent because a commit without events has just sent one", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabase()
      const Snapshotted = Aggregate.make({
        ...accountOptions,
        initial: { owner: "o", balance: 0 },
        snapshot: { every: 2 }
      })
      // A store outside the storage, such as Redis. Each save is followed by a commit that only checks the epoch.
      const elsewhere = Layer.succeed(SnapshotStore.SnapshotStore, {
        latest: () => Effect.undefined,
        save: () => quietMoment
      })
      const writer = yield* Effect.provideContext(
        Repository.make(Snapshotted),
        yield* Layer.build(Layer.provideMerge(elsewhere, processOn(url)))
      )
      const reader = yield* Effect.provideContext(accounts, yield* Layer.build(processOn(url)))

      for (let round = 0; round < 12; round++) {
        const id = `a${round}`
        const third = yield* Effect.forkScoped(Stream.runDrain(Stream.take(reader.subscribe(id), 3)))
        yield* quietMoment
        for (let n = 0; n < 3; n++) yield* writer.execute(id, deposit(1), { create: true })
        yield* Effect.timeout(Fiber.join(third), "20 seconds")
      }
      expect((yield* reader.get("a11")).version).toBe(3)
    })
  )

  it.live("is not sent by a commit that is refused", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabase()
      const writer = yield* Effect.provideContext(accounts, yield* Layer.build(processOn(url)))
      const other = yield* Effect.provideContext(accounts, yield* Layer.build(processOn(url)))
      const wakeUps = yield* Context.get(yield* Layer.build(processOn(url)), Storage.Storage).listen("events")
      yield* writer.append("a", 0, deposited)
      yield* other.append("a", 1, deposited)
      yield* Effect.andThen(Effect.sleep("500 millis"), PubSub.takeUpTo(wakeUps, 1))

      expect(yield* Effect.flip(writer.append("a", 1, deposited))).toMatchObject({ _tag: "VersionConflict" })
      expect(Option.isSome(yield* Effect.timeoutOption(PubSub.take(wakeUps), "500 millis"))).toBe(false)
    })
  )

  it.live("does not make a blocked commit wait that was told not to", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabase()
      const services = yield* Layer.build(processOn(url))
      const store = Context.get(services, EventStore.EventStore)
      const commit = (id: string): Commit.Commit => {
        const stream = { tenant: "", aggregate: "account", id: "a" }
        const events = [{ id, name: "paid", schemaVersion: 1, occurredAt: null, payload: "{}" }]
        return { ...Commit.empty, appends: [{ stream, expectedVersion: 0, events, metadata: "{}", recordedAt: 1 }] }
      }
      const holding = yield* Latch.make()
      const hold = Storage.transaction(Effect.all([store.commit(commit("held")), holding.open, Effect.never]))
      yield* Effect.andThen(Effect.forkScoped(Effect.provideContext(hold, services)), holding.await)
      expect(yield* store.commit(commit("first"), false)).toBe("blocked")

      yield* Effect.forkScoped(Effect.provide(Effect.forever(rows(slowNotice)), postgres(url), { local: true }))
      for (let n = 0; n < 5; n++) {
        yield* quietMoment
        const outcome = yield* Effect.timeoutOption(store.commit(commit(`e${n}`), false), "20 seconds")
        expect(outcome).toEqual(Option.some("blocked"))
      }
    })
  )
})
