/** A late writer, or an import that a purge has overtaken, may leave keys in a tenant that has been purged. */
import * as Effect from "effect/Effect"
import type { StorageError } from "../../Errors.ts"
import { readImports } from "../catalog/imports.ts"
import type { KeyAccess } from "../keys/header.ts"
import { removeKeysOf } from "../keys/keyring.ts"
import { closureOf } from "../log/closedTenants.ts"

/** The caller keeps the tenant from being reopened meanwhile. */
export const removeStrayKeys = Effect.fnUntraced(function* (
  access: KeyAccess,
  tenant: string
): Effect.fn.Return<void, StorageError> {
  // A whole import may have stored a purge, and not yet the reopening after which these keys were made.
  if ((yield* readImports(access.events)).unfinished?.isWhole === true) return
  if ((yield* closureOf(access.events, tenant)) !== undefined) yield* removeKeysOf(access, tenant)
})
