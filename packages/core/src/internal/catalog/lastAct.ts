/** How many acts have changed history. `history/ledger.ts` writes their entries, and reads what each has changed. */
import * as Effect from "effect/Effect"
import type { StorageError } from "../../Errors.ts"
import type { ViewStore } from "../../ViewStore.ts"

/** The entries are the rows of this generation, which no checkpoint has. Each has its number as its key. */
export const ledger = "eventfold acts"

const lastEntry = (views: ViewStore["Service"]) =>
  views.list({ generation: ledger }, { tenant: "", where: [] }, { after: undefined, descending: true, limit: 1 })

/** The number of the last act, or 0. */
export const lastAct = (views: ViewStore["Service"]): Effect.Effect<number, StorageError> =>
  Effect.map(lastEntry(views), ([last]) => Number(last?.key ?? 0))

/** A text that every act changes. A process that remembers the last act needs this, since a rewind gives numbers out again. */
export const lastActText = (views: ViewStore["Service"]): Effect.Effect<string, StorageError> =>
  Effect.map(lastEntry(views), ([last]) => last?.value ?? "")
