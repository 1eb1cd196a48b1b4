/** The command that lets an aggregate's tenancy change. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import type { Service } from "eventfold/Operations"
import { type App, handler } from "./app.ts"
import type { Parsed } from "./flags.ts"
import { jsonFlag, print } from "./output.ts"

const config = { aggregate: Argument.String("aggregate"), json: jsonFlag }

const acknowledge = (operations: Service, { aggregate, json }: Parsed<typeof config>) =>
  Effect.andThen(
    operations.acknowledgeTenancy(aggregate),
    print(json ? JSON.stringify({ acknowledged: aggregate }) : `"${aggregate}" may now run with or without tenancy.`)
  )

export const tenancy = (app: App) =>
  Command.make("tenancy").pipe(
    Command.withDescription("Change an aggregate's tenancy"),
    Command.withSubcommands([
      Command.make("acknowledge", config, handler(app.onStorage, acknowledge)).pipe(
        Command.withDescription("Accept that the streams stored under its former tenancy go out of sight")
      )
    ])
  )
