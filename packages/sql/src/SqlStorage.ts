/** Every store on one `SqlClient`, for PostgreSQL, MySQL, MariaDB or SQLite. */
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { SqlClient } from "effect/sql/SqlClient"
import { CheckpointStore } from "eventfold/CheckpointStore"
import { InvalidSetting, type StorageError } from "eventfold/Errors"
import { EventStore } from "eventfold/EventStore"
import { FailureStore } from "eventfold/FailureStore"
import { KeyStore } from "eventfold/KeyStore"
import { Lock } from "eventfold/Lock"
import * as Settings from "eventfold/Settings"
import { SnapshotStore } from "eventfold/SnapshotStore"
import { type Services, Storage } from "eventfold/Storage"
import { ViewStore } from "eventfold/ViewStore"
import { ensureFormat, script, storedFormat } from "./internal/migrations.ts"
import { makeDatabase } from "./internal/session/database.ts"
import { makeWakeUps } from "./internal/session/wakeUps.ts"
import { makeCheckpointStore } from "./internal/stores/checkpoints.ts"
import { makeEventStore } from "./internal/stores/events.ts"
import { makeFailureStore } from "./internal/stores/failures.ts"
import { makeKeyStore } from "./internal/stores/keys.ts"
import { makeLock } from "./internal/stores/leases.ts"
import { makeScrub } from "./internal/stores/scrub.ts"
import { makeSnapshotStore } from "./internal/stores/snapshots.ts"
import { makeViewStore } from "./internal/stores/views.ts"
import { vendorOf } from "./internal/vendors/vendorOf.ts"

/** Says which tables to use. */
export interface TableOptions {
  /** Starts the name of every table and function: `eventfold_` by default. Variable: `EVENTFOLD_TABLE_PREFIX`. */
  readonly tablePrefix?: string | undefined
}

/** Options of `layer`. */
export interface Options extends TableOptions, Settings.Options {
  /** Whether the layer creates and upgrades the tables, as it does by default. Variable: `EVENTFOLD_MIGRATE`. */
  readonly migrate?: boolean | undefined
  /**
   * How long a connection may be silent, while the server is not at work on its statement, before it is dropped: 10
   * seconds by default. Variable: `EVENTFOLD_REPLY_TIMEOUT`.
   */
  readonly replyTimeout?: Settings.DurationInput | undefined
}

/** Short enough for PostgreSQL's 63 bytes a name. */
const prefixKind: Settings.Kind<string> = {
  schema: Schema.String.check(Schema.isPattern(/^[a-z_][a-z0-9_]{0,39}$/)),
  expected: `1 to 40 lower-case letters, digits and "_", not starting with a digit`
}

const connect = Effect.fnUntraced(function* (options: Options) {
  const settings = yield* Settings.resolve(options)
  const replyTimeout = yield* Settings.read(
    "replyTimeout",
    Settings.duration(500),
    options.replyTimeout,
    Duration.seconds(10)
  )
  const prefix = yield* Settings.read("tablePrefix", prefixKind, options.tablePrefix, "eventfold_")
  const sql = (yield* SqlClient).withoutTransforms()
  const vendor = yield* vendorOf(sql)
  const { database, dialect } = yield* makeDatabase(sql, vendor, prefix, {
    leaseDuration: settings.leaseDuration,
    replyTimeout
  })
  return { database, dialect, prefix, replyTimeout, settings, vendor }
})

/** Every store. Any number of processes may start at once; tables from a newer release are refused. */
export const layer = (options: Options = {}): Layer.Layer<Services, InvalidSetting | StorageError, SqlClient> =>
  Layer.effectContext(
    Effect.gen(function* () {
      const migrate = yield* Settings.read("migrate", Settings.flag, options.migrate, true)
      const { database, dialect, prefix, replyTimeout, settings, vendor } = yield* connect(options)
      yield* ensureFormat(database, vendor, prefix, migrate)

      const { afterCommit, checkWritable, detach, id, inTransaction, transaction } = database
      const { offerWakeUp, ...wakeUps } = yield* makeWakeUps(
        dialect.sessions.channel,
        database.background,
        replyTimeout
      )
      const scrub = makeScrub(database, dialect, settings.leaseDuration)
      const storage = {
        id,
        settings,
        transaction,
        inTransaction,
        detach,
        afterCommit,
        checkWritable,
        scrub,
        ...wakeUps
      }
      const { advanceView } = dialect
      const views: ViewStore["Service"] = {
        ...makeViewStore(database, dialect.views, dialect.shortcuts),
        ...(advanceView && { advance: (batch, mark) => database.write(advanceView(batch, mark)) })
      }
      return Context.make(Storage, storage).pipe(
        Context.add(EventStore, makeEventStore(database, dialect, offerWakeUp)),
        Context.add(SnapshotStore, makeSnapshotStore(database, dialect.shortcuts)),
        Context.add(CheckpointStore, makeCheckpointStore(database, dialect)),
        Context.add(ViewStore, views),
        Context.add(FailureStore, makeFailureStore(database)),
        Context.add(KeyStore, { ...makeKeyStore(database, dialect.shortcuts), scrub }),
        Context.add(Lock, makeLock(database))
      )
    })
  )

/** Creates or upgrades the tables, as a step of its own. */
export const migrate = (options: TableOptions = {}): Effect.Effect<void, InvalidSetting | StorageError, SqlClient> =>
  Effect.flatMap(connect(options), ({ database, prefix, vendor }) => ensureFormat(database, vendor, prefix, true)).pipe(
    Effect.scoped
  )

/** What `migrate` would do to this database, as a script. It changes nothing. */
export const migrationScript = (
  options: TableOptions = {}
): Effect.Effect<string, InvalidSetting | StorageError, SqlClient> =>
  Effect.flatMap(connect(options), ({ database, prefix, vendor }) =>
    Effect.map(storedFormat(database, prefix), (from) => script(vendor, prefix, from))
  ).pipe(Effect.scoped)
