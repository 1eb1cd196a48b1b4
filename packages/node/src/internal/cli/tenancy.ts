/** The command that lets an aggregate's tenancy change. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import * as Catalog from "eventfold/Catalog"
import type { App } from "./app.ts"
import { reported } from "./exits.ts"
import type { Given } from "./flags.ts"
import { jsonFlag, print } from "./output.ts"

const config = { aggregate: Argument.String("aggregate"), json: jsonFlag }

const acknowledge = ({ aggregate, json }: Given<typeof config>) =>
  Effect.andThen(
    Catalog.acknowledgeTenancy({ name: aggregate }),
    print(json ? JSON.stringify({ acknowledged: aggregate }) : `"${aggregate}" may now run with or without tenancy.`)
  )

export const tenancy = (app: App) =>
  Command.make("tenancy").pipe(
    Command.withDescription("Change an aggregate's tenancy"),
    Command.withSubcommands([
      Command.make("acknowledge", config, (given) => reported(Effect.provide(acknowledge(given), app.storage))).pipe(
        Command.withDescription("Accept that the streams stored under its former tenancy go out of sight")
      )
    ])
  )
