import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Latch } from "effect"
import { Commit, EventLog, EventStore, Projector, Storage, ViewStore } from "eventfold"
import { postgresScratch, postgresUrl } from "../../../test/support/databases.ts"
import { addDeadRows, pay, rows, skipMinute, Statement, storageOn } from "./bank.ts"
import { append, commit, epochOf, generation, row } from "./rawCommits.ts"

describe.skipIf(postgresUrl === undefined)("on PostgreSQL", () => {
  it.live("a batch that fails only at its commit stops at its event, with the database's reason", () =>
    Effect.gen(function* () {
      yield* rows("CREATE TABLE statement (cents integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")
      for (const cents of [1, 2, 3, 2, 5]) yield* pay("a", cents)
      expect(yield* Effect.flip(Projector.catchUp(Statement))).toMatchObject({
        position: 4,
        message: expect.stringContaining("duplicate key")
      })
      yield* rows("DROP TABLE statement")
      expect((yield* Effect.flip(Projector.catchUp(Statement))).message).toContain(`"statement" does not exist`)
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )

  it.live("ids, keys and entries keep every character on their way through arrays", () =>
    Effect.gen(function* () {
      const [store, views] = [yield* EventStore.EventStore, yield* ViewStore.ViewStore]
      const texts = ["NULL", 'a"b', "a\\", "{a,b}", " a ", "a\nb", "a\x01b", "é😀"]
      const write = (text: string) =>
        commit({
          appends: [{ ...append(text, 0, text, `${text}2`), command: { key: text, fingerprint: text } }],
          rows: [{ ...row(text, 0, 1), fullKey: text, value: JSON.stringify([text], null, 1), entries: [[text, text]] }]
        })
      yield* Effect.forEach(texts, write, { concurrency: "unbounded" })
      for (const text of texts) {
        const [{ stream }, ids] = [append(text, 0), [{ tenant: "", key: text }]]
        const { events } = yield* store.readStream(stream, { after: 0, until: 2 }, 10)
        expect(events.map(({ id }) => id)).toEqual([text, `${text}2`])
        expect(yield* store.findCommand(stream, text)).toEqual({ after: 0, until: 2, fingerprint: text })
        expect(yield* views.get({ generation }, ids)).toEqual([
          { ...ids[0], fullKey: text, value: JSON.stringify([text], null, 1), stamp: 1 }
        ])
        expect(yield* views.entries(generation, ids)).toEqual([{ ...ids[0], index: text, value: text }])
      }
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )

  it.live("a raised epoch holds up no commit of another aggregate in the same batch", () =>
    Effect.gen(function* () {
      const [store, raised] = [yield* EventStore.EventStore, yield* Latch.make()]
      const [held, free] = [yield* epochOf("held"), yield* epochOf("account")]
      const raise = Effect.all([store.raiseEpochs(["held"], Duration.seconds(30)), raised.open, Effect.never])
      yield* Effect.forkScoped(Storage.transaction(raise))
      yield* raised.await
      const epochs = [held, free, held, free, free]
      const outcomes = yield* Effect.forEach(
        epochs,
        (epoch, n) => commit({ appends: [append(`a${n}`, 0, `e${n}`)], epochs: [epoch] }, false),
        { concurrency: "unbounded" }
      )
      expect(outcomes).toEqual(epochs.map((epoch) => (epoch === held ? "blocked" : "committed")))
    }).pipe(Effect.scoped, Effect.provide(storageOn(postgresScratch())))
  )

  it.live.each(["read committed", "repeatable read", "serializable"])(
    "a commit sees the mark of the one that it has waited for, where the default is %s",
    (isolation) =>
      Effect.gen(function* () {
        // The trigger keeps the commit that marks open, until the other has begun to wait for it.
        yield* rows(`CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          FOR n IN 1 .. 2000 LOOP
            EXIT WHEN EXISTS (SELECT FROM pg_locks WHERE classid = TG_RELID AND NOT granted);
            PERFORM pg_sleep(0.005);
          END LOOP;
          RETURN NULL;
        END $$`)
        yield* rows("CREATE TRIGGER linger AFTER INSERT ON eventfold_view_rows EXECUTE FUNCTION linger()")
        const follower = { name: "view", generation }
        const mark = { ...row("mark", 0, 1), generation: Commit.marksOf(generation) }
        const marking = yield* Effect.forkScoped(
          commit({ followers: [{ ...follower, state: "behind" }], rows: [mark] })
        )
        const holders = rows("SELECT 1 FROM pg_locks WHERE classid = 'eventfold_view_rows'::regclass")
        yield* Effect.repeat(holders, { until: (found) => found.length > 0 })

        const current = commit({ followers: [{ ...follower, state: "current" }], appends: [append("a", 0, "a1")] })
        expect([yield* current, yield* Fiber.join(marking)]).toEqual(["epoch changed", "committed"])
        expect(yield* rows("SHOW transaction_isolation")).toEqual([[isolation]])
      }).pipe(
        Effect.scoped,
        Effect.provide(storageOn(postgresScratch({ startupParameters: { default_transaction_isolation: isolation } })))
      )
  )

  it.live("a commit leaves the lock timeout of the caller's transaction as it was", () =>
    Effect.gen(function* () {
      const epochs = [yield* epochOf("account")]
      const body = Effect.gen(function* () {
        yield* rows("SET LOCAL lock_timeout = '7s'")
        for (const ids of [["a"], ["b", "c"], ["d", "a"]])
          yield* Effect.ignore(commit({ appends: [append(ids[0]!, 0, ...ids)], epochs }))
        yield* (yield* EventStore.EventStore).raiseEpochs(undefined, Duration.seconds(30))
        return yield* rows("SHOW lock_timeout")
      })
      expect(yield* Storage.transaction(Effect.provideService(body, Storage.Unshared, true))).toEqual([["7s"]])
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )

  it.live("one commit can have 100,000 events and as many rows", () =>
    Effect.gen(function* () {
      const keys = Array.from({ length: 100_000 }, (_, n) => `k${n}`)
      const { events, ...rest } = append("a", 0, "first")
      const appends = [{ ...rest, events: keys.map((id) => ({ ...events[0]!, id })) }]
      expect(yield* commit({ appends, rows: keys.map((key) => row(key, 0, 1)) })).toBe("committed")
      expect(yield* commit({ rows: keys.map((key) => row(key, 1, 2)) })).toBe("committed")
      expect(yield* commit({ appends })).toBe("repeated")
      expect(yield* rows("SELECT entry, count(*)::int FROM eventfold_view_entries GROUP BY entry")).toEqual([
        ["2", 100_000]
      ])
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )

  it.live.each([
    ["within a minute", 0, 1, 1],
    ["within a minute for each 8 MB of dead rows", 200_000, 3, 1],
    ["as soon by a reader that seldom looks", 200_000, 1, 3]
  ] as const)("an append that is copied in under a running reader is found %s", ([, deadRows, polls, minutesApart]) =>
    Effect.gen(function* () {
      yield* pay("a", 1)
      expect(yield* EventLog.head).toBe(1)
      yield* pay("a", 2)
      yield* addDeadRows(deadRows)
      // As in a restore, the row is new but names a transaction of long ago.
      yield* rows(`WITH original AS (DELETE FROM eventfold_pending RETURNING *)
        INSERT INTO eventfold_pending (tx, first_version, size, tenant, aggregate, stream_id)
        SELECT '3', first_version, size, tenant, aggregate, stream_id FROM original`)
      expect(yield* EventLog.head).toBe(1)

      yield* Effect.replicateEffect(
        Effect.andThen(Effect.replicateEffect(skipMinute, minutesApart), EventLog.head),
        polls
      )
      expect(yield* EventLog.head).toBe(2)
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )
})
