/** What the stores of one database share: transactions, wake-ups and settings. */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as PubSub from "effect/PubSub"
import type * as Scope from "effect/Scope"
import type { CheckpointStore } from "./CheckpointStore.ts"
import type { StorageError } from "./Errors.ts"
import type { EventStore } from "./EventStore.ts"
import type { FailureStore } from "./FailureStore.ts"
import { transactionBody } from "./internal/context/keyUse.ts"
import { whileInTransaction } from "./internal/shared/activity.ts"
import type { KeyStore } from "./KeyStore.ts"
import type { Lock } from "./Lock.ts"
import type { Settings } from "./Settings.ts"
import type { SnapshotStore } from "./SnapshotStore.ts"
import type { ViewStore } from "./ViewStore.ts"

/** Everything that a storage layer provides. */
export type Services =
  | Storage
  | EventStore
  | SnapshotStore
  | CheckpointStore
  | ViewStore
  | FailureStore
  | Lock
  | KeyStore

/** What a fiber can wait for: new events, a follower's progress, or a free lease. */
export type Topic = "events" | "checkpoints" | "leases"

/** A kind of background work, whose transactions get a share of the connections and leave the rest to others. */
export type Share = "followers" | "workflows"

/** For workers: the share in which `transaction` runs. Outside any, it runs for the application. */
export const CurrentShare = Context.Reference<Share | undefined>("eventfold/Storage/CurrentShare", {
  defaultValue: () => undefined
})

/** For workers: the name of the follower that they run. Its transactions cannot take all of the share. */
export const CurrentFollower = Context.Reference<string | undefined>("eventfold/Storage/CurrentFollower", {
  defaultValue: () => undefined
})

/** Limits on the transactions of background work. A storage with one writer at a time has no use for them. */
export interface TransactionOptions {
  /** That of the followers by default. */
  readonly share?: Share | "application" | undefined
  /** If this process stops responding for so long, the database ends the transaction and frees its locks. */
  readonly abandonAfter: Duration.Duration
  /** A statement that waits so long for a lock fails as `Busy`. */
  readonly lockTimeout?: Duration.Duration | undefined
}

/**
 * For storages: true around a write while no other fiber can be in its transaction, which ends if the write fails. The
 * write then has nobody to wait for. If another transaction has its stream, it may fail as `Busy`, and is tried again.
 */
export const Unshared = Context.Reference<boolean>("eventfold/Storage/Unshared", { defaultValue: () => false })

/**
 * Removes what a database has kept of deleted and replaced rows, as in its free pages or its planner's statistics. It is
 * called outside transactions. `recent` follows each erasure, and must not take longer for a larger database. `all` follows
 * work that has gone through a whole table anyway.
 */
export type Scrub = (extent: "recent" | "all") => Effect.Effect<void, StorageError>

/** The service behind `Storage.transaction`. Every storage layer provides it. */
export class Storage extends Context.Service<
  Storage,
  {
    /** Equal for the stores that share these transactions. */
    readonly id: string
    readonly settings: Settings
    /** See the function `transaction`. */
    readonly transaction: <A, E, R>(
      effect: Effect.Effect<A, E, R>,
      options?: TransactionOptions
    ) => Effect.Effect<A, E | StorageError, R>
    readonly inTransaction: Effect.Effect<boolean>
    /** Runs `effect` without the transaction that its fiber inherited. For background work. */
    readonly detach: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
    /** Runs `effect` after the outermost commit, or now outside a transaction. A rollback drops it. */
    readonly afterCommit: (effect: Effect.Effect<void>) => Effect.Effect<void>
    /** Fails if the storage takes no writes, as a replica does. It changes nothing. Absent where that cannot happen. */
    readonly checkWritable?: Effect.Effect<void, StorageError>
    /** Absent where nothing is kept, or nothing can be done about it. */
    readonly scrub?: Scrub | undefined
    /** Wakes the listeners, in other processes too if it can. Never waits. */
    readonly notify: (topic: Topic) => Effect.Effect<void>
    /** Wake-ups may be merged, spurious or lost, so a listener also polls. */
    readonly listen: (topic: Topic) => Effect.Effect<PubSub.Subscription<void>, never, Scope.Scope>
  }
>()("eventfold/Storage") {}

/**
 * Commits everything that `effect` appends, or nothing. It is READ COMMITTED, and runs `effect` again after a deadlock.
 * Inside another transaction it is a savepoint.
 */
export const transaction = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E | StorageError, R | Storage> =>
  Effect.flatMap(CurrentShare, (share) =>
    Storage.use(({ settings, transaction }) =>
      whileInTransaction(transaction(transactionBody(effect), share && { share, abandonAfter: settings.leaseDuration }))
    )
  )

/**
 * One store of a storage layer, alone. Snapshots, keys and the lock may come from anywhere. The other stores are
 * kept in step, and a mix of them is refused.
 */
export const only = <Store extends Services, Shape, E, R>(
  store: Context.Key<Store, Shape>,
  storage: Layer.Layer<Services, E, R>
): Layer.Layer<Store, E, R> => Layer.flatMap(storage, (all) => Layer.succeed(store, Context.getUnsafe(all, store)))
