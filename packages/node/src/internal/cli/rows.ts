/** The commands that look into one follower. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Service } from "eventfold/Operations"
import { type App, handler } from "./app.ts"
import { askingForTenant } from "./exits.ts"
import { decryptFlag, optional, type Parsed, tenantFlag } from "./flags.ts"
import { loggedEvents } from "./log.ts"
import { jsonFlag, printItems } from "./output.ts"
import { limitFlag, paged } from "./pages.ts"

const rowsConfig = {
  view: Argument.String("view"),
  tenant: tenantFlag,
  key: optional(Flag.String("key"), "Only the row with this key"),
  limit: limitFlag("rows"),
  decrypt: decryptFlag,
  json: jsonFlag
}

const rows = (operations: Service, { json, limit, ...filter }: Parsed<typeof rowsConfig>) => {
  const all = paged(limit, (after: string | undefined, limit) =>
    Effect.map(operations.listRows({ ...filter, after, limit }), ({ next, rows }) => [rows, next] as const)
  )
  return askingForTenant(
    printItems(all, json, {
      header: ["KEY", "VALUE"],
      row: ({ key, value }) => [key ?? "(masked)", JSON.stringify(value)],
      none: "No rows."
    })
  )
}

const faultsConfig = { name: Argument.String("name"), decrypt: decryptFlag, json: jsonFlag }

const faults = (operations: Service, { json, ...input }: Parsed<typeof faultsConfig>) =>
  printItems(Stream.fromArrayEffect(operations.findFaults(input)), json, {
    ...loggedEvents,
    none: `No event holds up "${input.name}" as a whole. Blocked keys are listed by "eventfold failures parked".`
  })

export const contents = (app: App) =>
  [
    Command.make("rows", rowsConfig, handler(app.onStorage, rows)).pipe(
      Command.withDescription("Show a view's rows, by key")
    ),
    Command.make("faults", faultsConfig, handler(app.onStorage, faults)).pipe(
      Command.withDescription("Show the events at which a follower is failing")
    )
  ] as const
