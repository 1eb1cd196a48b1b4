import type * as Layer from "effect/Layer"
import type { SqlClient } from "effect/sql/SqlClient"
import type * as Aggregate from "eventfold/Aggregate"
import type * as Follower from "eventfold/Follower"
import type { TableOptions } from "eventfold/sql/SqlStorage"
import type * as Storage from "eventfold/Storage"
import type { Purpose } from "../drivers/sqlite.ts"

/** The application as the commands see it. `Cli.make` has checked that `services` satisfies the followers. */
export interface App {
  readonly followers: ReadonlyArray<Follower.Any<never>>
  readonly aggregates: ReadonlyArray<Aggregate.Any>
  readonly tables: TableOptions
  readonly client: (purpose: Purpose) => Layer.Layer<SqlClient, unknown>
  /** The storage alone. Like `services`, it never creates or upgrades tables, so a wrong URL shows as an error. */
  readonly storage: Layer.Layer<Storage.Services, unknown>
  /** The storage, and what the followers need besides. */
  readonly services: Layer.Layer<Storage.Services, unknown>
}
