/** Drivers of one dialect differ in their transactions, their errors and their text, so each database is served by one. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { InvalidSetting } from "eventfold/Errors"

export const checkDriver = ({ driver }: SqlClient, served: string): Effect.Effect<void, InvalidSetting> => {
  const problem = `the driver ${driver} is not supported. Use @effect/sql-${served}`
  return driver === served ? Effect.void : Effect.fail(new InvalidSetting({ setting: "SqlClient", problem }))
}
