/** The store of the keys that encrypt personal fields. Losing its contents loses those fields. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { StorageError } from "./Errors.ts"
import type { Scrub } from "./Storage.ts"

/** Whose data a key protects. Without tenancy, `tenant` is `""`. */
export interface SubjectId {
  readonly tenant: string
  readonly kind: string
  readonly id: string
}

/** A subject's key, or the tombstone that has taken its place. */
export interface Entry {
  readonly subject: SubjectId
  /** Text of at most 128 KiB, which means nothing to the store. It is secret, so keep it out of errors and logs. */
  readonly value: string
}

/** A new value for an entry that still has the value `expected`. */
export interface Replacement extends Entry {
  readonly expected: string
}

/** Which entries to list. An absent field lets all through. */
export interface Listing {
  readonly tenant?: string | undefined
  /** The subject of the last entry of the page before. */
  readonly after?: SubjectId | undefined
}

/**
 * Holds one text for each subject. Making, wrapping and destroying keys is done once, above it. A read must see every
 * write that returned before it began, so a store has no cache and reads from no replica. A store in the same database
 * as the events joins the caller's transaction.
 */
export class KeyStore extends Context.Service<
  KeyStore,
  {
    /**
     * The `id` of the `Storage` whose transactions it joins, if any. Keys that are apart from the events can be restored
     * without them, so writers then take more care to notice a lost one.
     */
    readonly storage?: string | undefined
    /**
     * True if the commits of that storage check `Commit.keys` against these entries. Without that, a commit that is under way
     * during a failover may be stored without its key. A store that changes the values of another must not pass it on.
     */
    readonly isCheckedByCommits?: boolean | undefined
    /** The value of each subject, in order. */
    readonly get: (subjects: ReadonlyArray<SubjectId>) => Effect.Effect<ReadonlyArray<string | undefined>, StorageError>
    /**
     * Stores the entries whose subjects have none. An entry that is there stays, so read again to learn whose it is. If
     * they are `forCommit`, a commit is about to check them, and they need to be durable only once that commit is.
     * A store that knows that it has taken every entry may give `true`, which spares a writer that read.
     */
    readonly create: (
      entries: ReadonlyArray<Entry>,
      options?: { readonly forCommit: boolean }
    ) => Effect.Effect<boolean | void, StorageError>
    /** Compares and sets each entry by itself. One that is gone, or has another value, is left as it is. */
    readonly replace: (replacements: ReadonlyArray<Replacement>) => Effect.Effect<void, StorageError>
    /** At most `limit` entries, by the bytes of their tenant, kind and id. */
    readonly list: (listing: Listing, limit: number) => Effect.Effect<ReadonlyArray<Entry>, StorageError>
    /** Deletes entries, tombstones too. */
    readonly remove: (subjects: ReadonlyArray<SubjectId>) => Effect.Effect<void, StorageError>
    /** See `Storage`. */
    readonly scrub?: Scrub | undefined
  }
>()("eventfold/KeyStore") {}

/** One text for each subject, to use as the key of a map. */
export const subjectKey = ({ id, kind, tenant }: SubjectId): string => `${tenant}\0${kind}\0${id}`

const refuse = (): Effect.Effect<never, StorageError> =>
  Effect.fail(
    new StorageError({
      reason: "WrongKeyStore",
      problem: "this storage has no KeyStore, which personal fields need. Implement one, or take it from Storage.only"
    })
  )

/** The store behind `layerNone`. */
export const none: KeyStore["Service"] = { get: refuse, create: refuse, replace: refuse, list: refuse, remove: refuse }

/** Completes a storage of your own that keeps no keys. Everything works on it but personal fields, which are refused. */
export const layerNone: Layer.Layer<KeyStore> = Layer.succeed(KeyStore, none)
