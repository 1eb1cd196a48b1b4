/** Refuses an application's own client that is less secure than its URL asks. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { SqlClient } from "effect/sql/SqlClient"
import { InvalidSetting } from "eventfold/Errors"

/** What `MysqlClient` adds to `SqlClient`. The driver is an optional peer, so it is not imported. */
interface Configured {
  readonly config?: {
    readonly url?: Redacted.Redacted | undefined
    readonly poolConfig?: { readonly ssl?: unknown } | undefined
  }
}

/** The driver has connected already, so this keeps the events from going in the clear, but not the login. */
export const checkEncryption = ({ config }: SqlClient & Configured): Effect.Effect<void, InvalidSetting> =>
  config?.url !== undefined && config.poolConfig?.ssl && !Redacted.value(config.url).includes("ssl=")
    ? Effect.fail(
        new InvalidSetting({ setting: "SqlClient", problem: "on MySQL, url makes the driver ignore poolConfig.ssl" })
      )
    : Effect.void
