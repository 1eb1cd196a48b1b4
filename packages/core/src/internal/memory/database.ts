/** Transactions for the memory stores: one at a time, with a log of how to undo each change. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as PubSub from "effect/PubSub"
import * as Semaphore from "effect/Semaphore"
import { StorageError } from "../../Errors.ts"
import type { Settings } from "../../Settings.ts"
import type { Storage } from "../../Storage.ts"

/** Registers the way back from a change. */
export type OnRollback = (undo: () => void) => void

export interface Database {
  readonly storage: Storage["Service"]
  /** Runs one operation, once no transaction other than the caller's is open. */
  readonly run: <A>(operation: (onRollback: OnRollback, inTransaction: boolean) => A) => Effect.Effect<A, StorageError>
}

/** The database itself, a transaction or a savepoint. Its permit goes to one operation or child at a time. */
interface Level {
  readonly parent: Level | undefined
  readonly permit: Semaphore.Semaphore
  readonly undo: Array<() => void>
  readonly afterCommit: Array<Effect.Effect<void>>
  ended: boolean
}

const makeLevel = (parent?: Level): Level => ({
  parent,
  permit: Semaphore.makeUnsafe(1),
  undo: [],
  afterCommit: [],
  ended: false
})

const hasEnded = (level: Level | undefined): boolean => level !== undefined && (level.ended || hasEnded(level.parent))

const ended = Effect.suspend(() =>
  Effect.fail(new StorageError({ reason: "Failed", problem: "the transaction has already ended" }))
)

let databases = 0

export const makeDatabase = Effect.fnUntraced(function* (settings: Settings): Effect.fn.Return<Database> {
  const id = `memory/${++databases}`
  const root = makeLevel()
  const Current = Context.Reference<Level>(`eventfold/${id}`, { defaultValue: () => root })
  const wakeUps = PubSub.sliding<void>(1)
  const topics = yield* Effect.all({ events: wakeUps, checkpoints: wakeUps, leases: wakeUps })
  /** The savepoints that are open, outermost first, so that ending one also ends any that a stray fiber left inside it. */
  const open: Array<Level> = []

  const inTurn = <A, E, R>(use: (level: Level) => Effect.Effect<A, E, R>): Effect.Effect<A, E | StorageError, R> =>
    Effect.flatMap(Current, (level) =>
      level.permit.withPermit(Effect.suspend<A, E | StorageError, R>(() => (hasEnded(level) ? ended : use(level))))
    )

  const rollBack = (level: Level): void => {
    for (const undo of level.undo.splice(0).reverse()) undo()
  }

  const end = (level: Level, commit: boolean): Effect.Effect<void, StorageError> => {
    if (hasEnded(level)) return commit ? ended : Effect.void
    level.ended = true
    for (const stray of open.splice(open.indexOf(level)).slice(1).reverse()) rollBack(stray)
    if (!commit) rollBack(level)
    else if (level.parent !== root) for (const undo of level.undo) level.parent!.undo.push(undo)
    return Effect.void
  }

  const afterCommit: Storage["Service"]["afterCommit"] = (effect) =>
    Effect.flatMap(Current, (level) =>
      level === root ? effect : Effect.sync(() => void level.afterCommit.push(effect))
    )

  const transaction = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E | StorageError, R> =>
    Effect.uninterruptibleMask((restore) =>
      Effect.flatMap(Current, (parent) => {
        const level = makeLevel(parent)
        let committed = false
        const body = Effect.suspend(() => {
          open.push(level)
          return Effect.onExit(restore(Effect.provideService(effect, Current, level)), (exit) =>
            Effect.map(end(level, Exit.isSuccess(exit)), () => void (committed = Exit.isSuccess(exit)))
          )
        })
        return Effect.ensuring(
          restore(inTurn(() => Effect.uninterruptible(body))),
          Effect.suspend(() =>
            committed ? Effect.forEach(level.afterCommit, afterCommit, { discard: true }) : Effect.void
          )
        )
      })
    )

  return {
    run: (operation) =>
      inTurn((level) =>
        Effect.succeed(level === root ? operation(() => {}, false) : operation((undo) => level.undo.push(undo), true))
      ),
    storage: {
      id,
      settings,
      transaction,
      inTransaction: Effect.map(Current, (level) => level !== root),
      detach: Effect.provideService(Current, root),
      afterCommit,
      notify: (topic) => Effect.asVoid(PubSub.publish(topics[topic], undefined)),
      listen: (topic) => PubSub.subscribe(topics[topic])
    }
  }
})

/** Sets or, for `undefined`, deletes an entry of a map, in a way that a rollback undoes. */
export const put = <K, V>(map: Map<K, V>, key: K, value: V | undefined, onRollback: OnRollback): void => {
  const set = (value: V | undefined): unknown => (value === undefined ? map.delete(key) : map.set(key, value))
  const old = map.get(key)
  onRollback(() => set(old))
  set(value)
}
